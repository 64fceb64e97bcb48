"""The list of chat APIs. The proxy serves a route for each, and `wrap` covers its SDK."""

from knowwhen.chat.apis.chat_completions import ChatCompletions
from knowwhen.chat.apis.interface import ChatApi
from knowwhen.chat.apis.messages import Messages
from knowwhen.chat.apis.responses import Responses

DEFAULT_API: ChatApi = ChatCompletions()  # The service's other routes use its errors and keys.
CHAT_APIS: list[ChatApi] = [DEFAULT_API, Responses(), Messages()]
