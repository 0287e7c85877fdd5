import pytest

from stubble.formats.refusals import Refusal, refusal, rejected_parameter


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Error code: 400 - prompt is too long: 213456 tokens > 200000 maximum", (213_456, 200_000)),
        ("Prompt is too long: 1,213,456 tokens > 1,000,000 maximum", (1_213_456, 1_000_000)),
        ("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", (188_240, 200_000)),
        ("An error occurred (ValidationException): Input is too long for requested model.", (None, None)),
        ("maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.", (9000, 8192)),
        ("maximum context length is 8192 tokens. You requested 9000 tokens (8500 in the messages, 500", (8500, 8192)),
        ("Your input exceeds the context window of this model.", (None, None)),
        ("{'code': 'context_length_exceeded'}", (None, None)),
        ("tokens exceed the configured limit of 272000 tokens. Messages resulted in 300000 tokens", (300_000, 272_000)),
        ("The input token count (40000) exceeds the maximum number of tokens allowed (32768).", (40_000, 32_768)),
        ("maximum prompt length is 131072 but the request contains 150000 tokens.", (150_000, 131_072)),
        ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", (40_000, 32_768)),
        ("the request exceeds the available context size, try increasing it", (None, None)),
        ("Please reduce the length of the messages or completion.", (None, None)),
        ("Current length is 9000 while limit is 8192", (9000, 8192)),
        ("Prompt exceeds max length", (None, None)),
        ("tokens in request more than max tokens allowed", (None, None)),
        ("Your request exceeded model token limit: 262144 (requested: 291351)", (291_351, 262_144)),
        ("<400> InvalidParameter: Range of input length should be [1, 30720]", (None, 30_720)),
        ("invalid params, context window exceeds limit (2013)", (None, None)),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", (9000, 8192)),
        ("too many tokens: total number of tokens in the prompt cannot exceed 4081 - received 5000.", (5000, 4081)),
        ("The number of tokens to keep from the initial prompt is greater than the context length", (None, None)),
        ("The input token count is 40000 but model only supports up to 32768.", (40_000, 32_768)),
        (
            "(ValidationException) Too many input tokens. Max input tokens: 8192, request input token count: 9000",
            (9000, 8192),
        ),
        ('{"type":"exceed_context_size_error","n_prompt_tokens":5000,"n_ctx":4096}', (5000, 4096)),
        (
            "Error code: 400 - {'type': 'exceed_context_size_error', 'n_prompt_tokens': 5000, 'n_ctx': 4096}",
            (5000, 4096),
        ),
        ("request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it", (5000, 4096)),
        (r'{"message":"prompt is too long: 9000 tokens \u003e 8000 maximum"}', (9000, 8000)),
        ("maximum context length is 4096 tokens. However, your request has 5000 input tokens.", (5000, 4096)),
        (
            "maximum context length is 8192 tokens. You requested about 9000 tokens (8000 of text input, 1000 in",
            (None, 8192),
        ),
        ("(ThrottlingException) Too many tokens, please wait before trying again.", None),
        ("Too many tokens per day, please wait before trying again.", None),
        ("Error code: 429 - too many tokens", None),
        ("Error code: 413 - Request too large on tokens per minute (TPM): reduce the length of the messages", None),
        ("Error code: 400 - messages.413: unknown field", None),
        ("max_tokens: 200000 > 128000, which is the maximum allowed number of output tokens", None),
        ("This request would exceed your rate limit of 30,000 input tokens per minute.", None),
        ("Request too large for gpt-5 on tokens per min (TPM): Limit 30000, Requested 45000.", None),
    ],
)
def test_a_refusal_is_read_in_each_provider_s_words(message, expected):
    assert refusal(message) == (expected and Refusal(*expected))


def test_ollama_gives_only_the_excess():
    assert refusal("prompt too long; exceeded max context length by 1,200 tokens") == Refusal(None, None, excess=1200)


@pytest.mark.parametrize(
    "message",
    [
        "Error code: 413",
        "413 status code (no body)",
        "Error code: 413 - {'error': {'type': 'request_too_large', 'message': 'Request exceeds the maximum size'}}",
        "<html><title>413 Request Entity Too Large</title></html>",
        "Request payload size exceeds the limit: 20971520 bytes.",
    ],
)
def test_a_limit_on_bytes_teaches_nothing_about_tokens(message):
    assert refusal(message) == Refusal(None, None, in_bytes=True)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Unknown parameter: 'input[3].content[0].prompt_cache_breakpoint'.", "prompt_cache_breakpoint"),
        ("bedrock does not support parameters: ['prompt_cache_key'], for model=x", "prompt_cache_key"),
        ("Unrecognized request argument supplied: prompt_cache_key", "prompt_cache_key"),
        ('Invalid JSON payload received. Unknown name "prompt_cache_key": Cannot find field.', "prompt_cache_key"),
        ("messages.0.content.0.cache_control: Extra inputs are not permitted", "cache_control"),
        ("Malformed input request: extraneous key [cachePoint] is not permitted", "cachePoint"),
        ("You invoked an unsupported model or your request did not allow prompt caching.", "cachePoint"),
        ("thinking.adaptive.block_binding: Extra inputs are not permitted", "block_binding"),
        (
            "Unexpected value(s) `thinking-binding-controls-2026-08-01` for the `anthropic-beta` header.",
            "block_binding",
        ),
        ("A maximum of 4 blocks with cache_control may be provided. Found 5.", None),
        ("The block is bound to a different conversation. Set block_binding to drop unsupported blocks.", None),
        ("Unknown parameter: 'temperature'.", None),
    ],
)
def test_an_unsupported_parameter_is_named(message, expected):
    assert rejected_parameter(message) == expected
