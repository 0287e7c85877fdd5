"""A plain LangGraph graph, with stubble in its Anthropic client. Needs langchain-anthropic and ANTHROPIC_API_KEY."""

from anthropic import Anthropic
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from stubble.integrations.anthropic import StubbleMiddleware


@tool
def run_tests(suite: str) -> str:
    """Run one suite of tests and give its log."""
    return "\n".join(f"{suite}/test_{number} {'FAILED' if number == 1717 else 'PASSED'}" for number in range(1, 3001))


def main() -> None:
    stubble = StubbleMiddleware()
    definition = stubble.retrieval_tool()
    read_output = StructuredTool(
        name=definition["name"],
        description=definition["description"],
        args_schema=dict(definition["input_schema"]),
        func=lambda **_: "",  # stubble fills in the answer.
    )
    tools = [run_tests, read_output]
    client = Anthropic(middleware=[stubble])
    model = ChatAnthropic(model="claude-opus-5-6", max_tokens=4096, client=client).bind_tools(tools)

    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")

    question = HumanMessage("Which test of the unit suite fails, and which ran just before it?")
    print(graph.compile().invoke({"messages": [question]})["messages"][-1].text)


if __name__ == "__main__":
    main()
