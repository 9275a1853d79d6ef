"""The `stateless_*` methods: state as arrays that the caller passes through `jax.jit`."""
