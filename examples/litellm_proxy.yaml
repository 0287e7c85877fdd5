# Run with: litellm --config examples/litellm_proxy.yaml --host 127.0.0.1
# Needs `litellm[proxy]` and ANTHROPIC_API_KEY. stubble reads its settings from stubble.toml and STUBBLE_* variables.
model_list:
  - model_name: coder
    litellm_params:
      model: anthropic/claude-opus-5-6

litellm_settings:
  callbacks: stubble.integrations.litellm.callback
