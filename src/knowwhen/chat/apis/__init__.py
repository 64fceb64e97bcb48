"""The chat APIs that the proxy and `wrap` speak, one in each file."""
