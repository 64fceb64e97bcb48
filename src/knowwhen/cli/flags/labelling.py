"""The flags that say where a person is asked for verdicts, and who that is."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from knowwhen.cli.flags.declaring import given, option, require, switch
from knowwhen.cli.output import say

if TYPE_CHECKING:
    from knowwhen.labelling.session import Session

PANEL = "Asking a person"
HOST_HELP = "0.0.0.0 lets in other devices that have the link."


@dataclass(kw_only=True)
class LabellingFlags:
    """The choice between the terminal and the page."""

    web: Annotated[bool, switch(PANEL, "--web", "Ask on a page in the browser.")] = False
    host: Annotated[str | None, option(PANEL, HOST_HELP, "ADDRESS", "127.0.0.1")] = None
    port: Annotated[int | None, option(PANEL, "0 takes any free one.", "P", 8010)] = None
    labeller: Annotated[str | None, option(PANEL, "A name to keep with verdicts.", "NAME")] = None

    def __post_init__(self) -> None:
        require("--web", self.web, given(host=self.host, port=self.port))

    def ask(self, session: "Session") -> None:
        """Lead the person through a session, and return when it is over or they stop."""
        from knowwhen.labelling.server import serve_page
        from knowwhen.labelling.terminal import ask_in_terminal

        if self.web:
            serve_page(session, say, self.labeller or "", **given(host=self.host, port=self.port))
        else:
            ask_in_terminal(session, say, self.labeller or "")
