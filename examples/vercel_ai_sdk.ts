// An agent on the Vercel AI SDK, behind `stubble proxy`. Needs ANTHROPIC_API_KEY.
//
//   stubble proxy &
//   npm install ai @ai-sdk/anthropic tsx && npm pkg set type=module
//   npx tsx vercel_ai_sdk.ts

import { createAnthropic } from "@ai-sdk/anthropic";
import { generateText, isStepCount, jsonSchema, tool } from "ai";

const proxy = process.env.PROXY_URL ?? "http://127.0.0.1:8787";

const response = await fetch(`${proxy}/stubble/tool?format=anthropic`);
if (!response.ok) throw new Error(`The proxy answered ${response.status}: ${await response.text()}`);
const definition = await response.json();

const readOutput = tool({
  description: definition.description,
  inputSchema: jsonSchema(definition.input_schema),
  execute: () => "", // The proxy fills in the answer.
});

const runTests = tool({
  description: "Run one suite of tests and give its log.",
  inputSchema: jsonSchema<{ suite: string }>({
    type: "object",
    properties: { suite: { type: "string" } },
    required: ["suite"],
  }),
  execute: ({ suite }) =>
    Array.from({ length: 3000 }, (_, n) => `${suite}/test_${n + 1} ${n + 1 === 1717 ? "FAILED" : "PASSED"}`).join("\n"),
});

const anthropic = createAnthropic({
  baseURL: `${proxy}/v1`,
  // With a name, references stay readable even if you later drop the oldest messages.
  headers: { "stubble-conversation": crypto.randomUUID() },
});

const { text } = await generateText({
  model: anthropic("claude-opus-5-6"),
  maxOutputTokens: 4096,
  tools: { run_tests: runTests, read_output: readOutput },
  stopWhen: isStepCount(50),
  prompt: "Which test of the unit suite fails, and which ran just before it?",
});
console.log(text);
