// Runs Tiller's hook before each tool call, keeps the user's own denials in force, and passes on
// what OpenCode does not send over ACP: its retries, the cost of each request, and the calls and
// requests of subagents.
import { spawn } from "node:child_process"

const ASKING = { bash: "bas?", edit: "edi?", webfetch: "webfetc?", websearch: "websearc?" }
const GUARDED = ["bash", "read", "grep"]
const KINDS = {
  bash: "execute", edit: "edit", write: "edit", apply_patch: "edit", read: "read",
  grep: "search", glob: "search", webfetch: "fetch", websearch: "fetch", task: "think",
}
const STATUSES = { running: "in_progress", completed: "completed", error: "failed" }

function matches(pattern, name) {
  const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&")
  return new RegExp(`^${escaped.replaceAll("*", ".*").replaceAll("?", ".")}$`).test(name)
}

// The last rule that matches decides, so the order of the keys matters.
function addRules(rules, permission, tool) {
  for (const [key, own] of Object.entries(permission)) {
    if (!matches(key, tool)) continue
    for (const [pattern, action] of Object.entries(typeof own === "string" ? { "*": own } : own)) {
      delete rules[pattern]
      rules[pattern] = action === "deny" ? "deny" : "ask"
    }
  }
}

// Some tools take no patterns, and settings that fail OpenCode's schema lose the user's model.
function plain(rules) {
  return Object.keys(rules).length === 1 ? rules["*"] : rules
}

function askUnlessDenied(permission) {
  for (const [tool, placeholder] of Object.entries(ASKING)) {
    delete permission[placeholder]
    const rules = { "*": "ask" }
    addRules(rules, permission, tool)
    delete permission[tool]
    permission[tool] = plain(rules)
  }
}

// An agent's rules come after the common ones, so what it allows would not be asked about.
function askWhereAllowed(agent, common) {
  const own = agent?.permission
  if (!own || typeof own !== "object") return
  for (const tool of Object.keys(ASKING)) {
    if (!Object.keys(own).some((key) => matches(key, tool))) continue
    const rules = {}
    addRules(rules, { [tool]: common[tool] }, tool)
    addRules(rules, own, tool)
    delete own[tool]
    own[tool] = plain(rules)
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

const subagents = new Set() // their sessions
const parents = new Map() // the call that started each
const steps = new Map() // each call that is running, as Tiller was told of it
let told = Promise.resolve()

function callOf(id, session, tool, input) {
  return {
    toolCallId: `${session}-${id}`,
    kind: KINDS[tool] ?? "other",
    title: input.command ?? `${tool} ${input.filePath ?? input.filepath ?? input.pattern ?? input.url ?? ""}`.trim(),
    rawInput: input,
    _meta: { parentToolCallId: parents.get(session) },
  }
}

function relayStep({ type, callID, sessionID, tool, state }) {
  if (type !== "tool") return
  if (tool === "task" && state.metadata?.sessionId) {
    subagents.add(state.metadata.sessionId)
    parents.set(state.metadata.sessionId, subagents.has(sessionID) ? `${sessionID}-${callID}` : callID)
  }
  if (!subagents.has(sessionID) || !STATUSES[state.status]) return
  const call = callOf(callID, sessionID, tool, state.input)
  if (state.status !== "running") steps.delete(call.toolCallId)
  else if (steps.has(call.toolCallId)) return
  else steps.set(call.toolCallId, call)
  const step = { ...call, status: STATUSES[state.status], rawOutput: state.output ?? state.error }
  told = told.then(() => runHook({ relay: "call", call: step })).catch(() => {})
}

async function relayRequest(client, { id, sessionID, permission, metadata, tool }) {
  if (!subagents.has(sessionID)) return
  const callID = tool?.callID ?? id
  const input = steps.get(`${sessionID}-${callID}`)?.rawInput
  const call = callOf(callID, sessionID, permission, { ...metadata, ...input })
  const paths = metadata.files?.flatMap((file) => [file.filePath, file.movePath]) ?? [metadata.filepath]
  call.locations = paths.filter(Boolean).map((path) => ({ path }))
  const newText = input?.newString ?? input?.content
  if (permission === "edit" && newText !== undefined)
    call.content = [{ type: "diff", path: paths[0], oldText: input.oldString, newText }]
  await told
  const response = await runHook({ relay: "permission", call }).then(() => "once", () => "reject")
  await client.postSessionIdPermissionsPermissionId({ path: { id: sessionID, permissionID: id }, body: { response } })
}

function relayCost({ type, cost, sessionID }) {
  if (type !== "step-finish" || !cost) return
  told = told.then(() => runHook({ relay: "cost", cost, ofSubagent: subagents.has(sessionID) })).catch(() => {})
}

function relayRetry({ type, message, next }) {
  if (type === "retry") runHook({ relay: "retry", message, wait: (next - Date.now()) / 1000 }).catch(() => {})
}

export const Tiller = async ({ client, directory }) => ({
  config: async (config) => {
    askUnlessDenied((config.permission ??= {}))
    for (const agent of Object.values(config.agent ?? {})) askWhereAllowed(agent, config.permission)
  },
  event: async ({ event: { type, properties } }) => {
    if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id)
    if (type === "message.part.updated") relayStep(properties.part)
    if (type === "message.part.updated") relayCost(properties.part)
    if (type === "session.status") relayRetry(properties.status)
    // The turn may have been stopped, and the request with it.
    if (type === "permission.asked") relayRequest(client, properties).catch(() => {})
  },
  "tool.execute.after": async ({ tool }) => void (tool === "task" && (await told)),
  // Tiller set this for OpenCode's start, not for the project's commands. npm skips an empty value.
  "shell.env": async (_, { env }) => void (env.npm_config_fetch_retries = ""),
  "tool.execute.before": async ({ tool }, { args }) => {
    if (GUARDED.includes(tool)) await runHook({ tool_name: tool, tool_input: args, cwd: directory })
  },
})
