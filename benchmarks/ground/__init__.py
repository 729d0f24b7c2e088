"""The proving ground: real populations, sampled many times, and scored in each kind of domain."""
