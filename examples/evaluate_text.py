"""Evaluate a small pretrained translator, from English to German.

It needs `streammetrics[text]`, `transformers` and `torch`, and downloads the model (240 MB) from
Hugging Face. The few sentences here show the loop. For figures worth reporting, use a test set.
"""

import streammetrics as sm

PAIRS = [
    ("The train leaves at eight o'clock.", "Der Zug fährt um acht Uhr ab."),
    ("We have been waiting for an hour.", "Wir warten seit einer Stunde."),
    ("My sister lives in a small town.", "Meine Schwester wohnt in einer kleinen Stadt."),
    ("The museum is closed on Mondays.", "Das Museum ist montags geschlossen."),
    ("Could you please open the window?", "Könnten Sie bitte das Fenster öffnen?"),
    ("The children are playing in the garden.", "Die Kinder spielen im Garten."),
    ("Prices rose by three percent last year.", "Die Preise stiegen letztes Jahr um drei Prozent."),
    ("I would like a cup of coffee.", "Ich hätte gern eine Tasse Kaffee."),
]


def load_translator(name="google-t5/t5-small"):
    """A function from a list of English sentences to their German translations."""
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSeq2SeqLM.from_pretrained(name)

    def translate(sentences):
        prompts = [f"translate English to German: {sentence}" for sentence in sentences]
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
        ids = model.generate(**inputs, max_new_tokens=40)
        return tokenizer.batch_decode(ids, skip_special_tokens=True)

    return translate


def main(translate, batch_size=4):
    metrics = sm.MetricCollection(["bleu", "chrf", "wer"])
    for start in range(0, len(PAIRS), batch_size):
        english, german = zip(*PAIRS[start : start + batch_size], strict=True)
        metrics.update_state(german, translate(english))  # The metrics take text, not token ids.
    print(metrics)
    return metrics.result()


if __name__ == "__main__":
    main(load_translator())
