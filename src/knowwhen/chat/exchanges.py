from knowwhen.chat.reading import ChatReader as Reader  # noqa  # FORWARD
