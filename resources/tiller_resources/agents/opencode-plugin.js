// Runs Tiller's hook before each tool call, and keeps the user's own denials in force.
import { spawn } from "node:child_process"

const ASKING = { bash: "bas?", edit: "edi?", webfetch: "webfetc?", websearch: "websearc?" }
const GUARDED = ["bash", "read", "grep"]

function matches(pattern, name) {
  const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&")
  return new RegExp(`^${escaped.replaceAll("*", ".*").replaceAll("?", ".")}$`).test(name)
}

// The last rule that matches decides, so the order of the keys matters.
function askUnlessDenied(permission) {
  for (const [tool, placeholder] of Object.entries(ASKING)) {
    delete permission[placeholder]
    const rules = { "*": "ask" }
    for (const [key, own] of Object.entries(permission)) {
      if (!matches(key, tool)) continue
      for (const [pattern, action] of Object.entries(typeof own === "string" ? { "*": own } : own)) {
        delete rules[pattern]
        rules[pattern] = action === "deny" ? "deny" : "ask"
      }
    }
    delete permission[tool]
    permission[tool] = rules
  }
}

function runHook(request) {
  return new Promise((resolve, reject) => {
    const hook = spawn("sh", ["-c", process.env.TILLER_HOOK])
    let reason = ""
    hook.stderr.on("data", (data) => (reason += data))
    hook.on("error", reject)
    hook.on("close", (status) => (status === 0 ? resolve() : reject(new Error(reason))))
    hook.stdin.end(JSON.stringify(request))
  })
}

export const Tiller = async ({ directory }) => ({
  config: async (config) => askUnlessDenied((config.permission ??= {})),
  // Tiller set this for OpenCode's start, not for the project's commands. npm skips an empty value.
  "shell.env": async (_, { env }) => void (env.npm_config_fetch_retries = ""),
  "tool.execute.before": async ({ tool }, { args }) => {
    if (GUARDED.includes(tool)) await runHook({ tool_name: tool, tool_input: args, cwd: directory })
  },
})
