"""The lab's experiments on estimation risk. Each returns a frame."""
