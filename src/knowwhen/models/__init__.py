"""The only code that talks to a language model: over an endpoint, or loaded on this machine."""

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
DEFAULT_CONCURRENCY = 8
DEFAULT_TIMEOUT = 120.0
DEFAULT_RETRIES = 5
DEFAULT_BATCH_SIZE = 16
DEFAULT_THINKING_TOKENS = 4096
DEFAULT_TRANSLATOR = "google/flan-t5-base"
DEFAULT_LANGUAGES = ("English", "German")
DEFAULT_PARAPHRASE_BEAMS = 10
