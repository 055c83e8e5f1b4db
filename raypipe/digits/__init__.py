"""The MNIST experiment of SampleAhead, and the example of plugging in a generator."""
