"""A history that the provider holds cannot be shortened."""

from stubble import Conversation


def test_passing_the_budget_gets_one_warning(config):
    conversation, warned = Conversation("held", config.replace(budget=10_000)), []
    for number in range(8):
        request = {"model": "gpt-6.2-sol", "input": "Go on.", "previous_response_id": f"resp_{number}"}
        report = conversation.prepare(request, "openai-responses").report
        warned.append(any("over the budget" in warning for warning in report.warnings))
        conversation.observe({"usage": {"input_tokens": 3000 * (number + 1), "output_tokens": 5}})
    assert warned == [False] * 4 + [True] + [False] * 3
