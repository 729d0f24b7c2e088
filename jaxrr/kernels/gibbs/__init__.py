"""The Gibbs sampler, and the updates that make up its sweep."""
