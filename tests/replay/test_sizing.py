import copy

import pytest

from stubble import Config
from stubble.replay import Stubble, WholeHistory, compare, simulate, write_script
from tests.replay.recordings import MODELS, agent_run, reads, script_of


def sizes(script):
    return [step.bill.prompt for step in simulate(script, WholeHistory())]


def recorded(run, prompts):
    for call, prompt in zip(run.calls, prompts, strict=True):
        call.recorded_prompt = round(prompt)
    return run


@pytest.mark.parametrize("format", MODELS)
@pytest.mark.parametrize("density", [0.7, 1.2])
def test_prompts_follow_the_recorded_sizes_and_the_transcript_is_left_as_it_was(format, density):
    run, warnings = agent_run(reads(9), format), []
    real = [9000 + density * size + 1500 * (number > 4) for number, size in enumerate(sizes(script_of(run)))]
    before = copy.deepcopy(recorded(run, real))
    assert sizes(write_script(run, Config(), warnings.append)) == pytest.approx(real, rel=0.01)
    assert (run, warnings) == (before, [])


@pytest.mark.parametrize("format", MODELS)
def test_a_redacted_transcript_gets_its_real_size_a_warning_and_no_saving_from_what_it_lacks(format):
    run, warnings = agent_run([("Bash", {"command": f"make {n}"}, "REDACTED") for n in range(20)], format), []
    script = write_script(recorded(run, range(10_000, 115_000, 5000)), Config(), warnings.append)
    comparison = compare(script, Stubble(script.transcript, Config()))
    assert comparison.without_stubble.peak_prompt == pytest.approx(110_000, rel=0.01)
    assert comparison.with_stubble.peak_prompt >= comparison.without_stubble.peak_prompt
    assert "redacted" in warnings[0]


def test_one_freak_count_does_not_inflate_the_rest():
    run = agent_run(reads(30, lines=1))
    real = [20_000 + size for size in sizes(script_of(run))]
    real[3] += 20_000
    assert sum(sizes(script_of(recorded(run, real)))) == pytest.approx(sum(real), rel=0.01)


def test_sizes_are_converted_to_the_tokens_of_a_chosen_model():
    run = recorded(agent_run([]), [30_000])
    assert sizes(script_of(run, model="claude-opus-4-6")) == pytest.approx([30_000 * 1.18 / 1.5], rel=0.01)


def test_a_history_that_was_shortened_off_the_record_gets_a_warning():
    run, warnings = agent_run(reads(9)), []
    write_script(recorded(run, [*sizes(script_of(run))[:-1], 3000]), Config(), warnings.append)
    assert "may be overstated" in warnings[0]
