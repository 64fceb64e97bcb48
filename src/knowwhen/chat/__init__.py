"""Policies for a chat's answers, applied by the proxy and by `wrap` alike."""
