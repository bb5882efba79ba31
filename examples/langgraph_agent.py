"""A LangGraph graph that remembers across runs. It needs `wellkept[langgraph]`, and no language model."""

import tempfile
import uuid
from dataclasses import dataclass
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

import wellkept
from wellkept.integrations.langgraph import WellkeptStore


class State(TypedDict, total=False):
    message: str
    reply: str


@dataclass
class Context:
    user: str


def respond(state: State, runtime: Runtime[Context]) -> State:
    namespace = ("notes", runtime.context.user)
    if not state["message"].endswith("?"):
        runtime.store.put(namespace, str(uuid.uuid4()), {"text": state["message"]})
        return {"reply": "Noted."}
    items = runtime.store.search(namespace, query=state["message"], limit=1)
    return {"reply": items[0].value["text"] if items else "I do not know."}


def build_graph(store: wellkept.Store | wellkept.AsyncStore):
    builder = StateGraph(State, context_schema=Context).add_node(respond).add_edge(START, "respond")
    return builder.compile(store=WellkeptStore(store))


def main() -> None:
    with tempfile.TemporaryDirectory() as home, wellkept.open(home) as store:
        graph = build_graph(store)
        for user, message in [
            ("alice", "I drive a blue van."),
            ("alice", "I am allergic to peanuts."),
            ("alice", "Which food must I avoid?"),
            ("bob", "Which food must I avoid?"),
        ]:
            print(f"{user}: {message} -> {graph.invoke({'message': message}, context=Context(user))['reply']}")


if __name__ == "__main__":
    main()
