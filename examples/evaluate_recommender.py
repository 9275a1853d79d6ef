"""Evaluate a recommender that scores every item, on one held-out item per user."""

import numpy as np

import streammetrics as sm

USERS, ITEMS = 256, 500


def batches(size=64):
    """Users, the item that each chose, and the scores of a model that half knows their tastes."""
    rng = np.random.default_rng(0)
    items = rng.normal(size=(8, ITEMS))
    for users in np.arange(USERS).reshape(-1, size):
        tastes = rng.normal(size=(size, 8))
        chosen = (tastes @ items + rng.gumbel(size=(size, ITEMS))).argmax(axis=1)
        yield users, chosen, (tastes + rng.normal(0, 0.5, tastes.shape)) @ items


def main():
    ranking = sm.MetricCollection(
        {"ndcg@10": sm.NDCG(k=10), "hit_rate@10": sm.HitRate(k=10), "mrr": sm.MeanReciprocalRank()}
    )
    auc_by_user = sm.Sliced(sm.AUC(from_logits=True))
    for users, chosen, scores in batches():
        ranking.update_state(chosen, scores)  # A row is one list; its label is an item's id.
        is_chosen = chosen[:, None] == np.arange(ITEMS)
        auc_by_user.update_state(is_chosen, scores, groups=users)

    results = ranking.result() | {"user_auc": auc_by_user.mean()}
    print(" - ".join(f"{name}: {value:.4f}" for name, value in results.items()))
    return results


if __name__ == "__main__":
    main()
