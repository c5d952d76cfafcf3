// opencode has no hooks. `marvin-watch run` loads this plug-in, which calls ours as another CLI's hooks would.
import { spawnSync } from "node:child_process"

const LONG_WAIT = 5 * 60 * 1000 // It waits out a spent limit just as it does a moment's throttling.

export const MarvinWatch = async ({ client, directory }) => {
  const tops = new Map(), summaries = new Set(), commands = new Map()
  const failures = new Map()
  let current
  // They were set for opencode's start, not for the agent's commands.
  delete process.env.Npm_Config_Fetch_Retries
  delete process.env.Npm_Config_Fetch_Timeout

  // The session that the human sees, of which this one may be a subagent's.
  async function topOf(id) {
    if (!tops.has(id)) {
      const { data } = await client.session.get({ path: { id } })
      tops.set(id, data?.parentID ? await topOf(data.parentID) : data?.id)
    }
    return tops.get(id)
  }

  // Whatever goes wrong here, the agent works on.
  async function hook(name, id, fields) {
    failures.delete(id) // It has got over an error, as it does by compacting.
    try {
      const top = await topOf(id), agent_id = top === id ? undefined : id
      const input = JSON.stringify({ hook_event_name: name, session_id: top, agent_id, cwd: directory, ...fields })
      const { stdout } = spawnSync("marvin-watch", ["hook", "--cli", "opencode"], { input, encoding: "utf8", timeout: 30000 })
      return JSON.parse(stdout).hookSpecificOutput ?? {}
    } catch {
      return {}
    }
  }

  return {
    // A command's template is filled in with files and output before it becomes a message.
    "command.execute.before": async (call) => {
      const known = await client.command.list().catch(() => ({}))
      const template = known.data?.find((each) => each.name === call.command)?.template
      commands.set(call.sessionID, { prompt: `/${call.command} ${call.arguments}`, template })
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (sessionID !== current && sessionID === (await topOf(sessionID).catch(() => {}))) {
        if (current) await hook("SessionEnd", current, { reason: "clear" })
        await hook("SessionStart", sessionID, { source: current ? "clear" : "startup" })
        current = sessionID
      }
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic).map((part) => part.text)
      const images = parts.filter((part) => part.mime?.startsWith("image/")).map((part) => part.source?.path)
      const said = commands.get(sessionID) ?? { prompt: typed.join("\n") }
      const { additionalContext: text } = await hook("UserPromptSubmit", sessionID, { ...said, images, agent: message?.agent })
      const last = parts.at(-1)
      if (text && last?.id) parts.push({ id: `${last.id}m`, sessionID, messageID: last.messageID, type: "text", text, synthetic: true })
      commands.delete(sessionID)
    },
    "tool.execute.before": async ({ sessionID, tool }, { args }) => {
      const answer = await hook("PreToolUse", sessionID, { tool_name: tool, tool_input: args })
      if (answer.permissionDecision === "deny") throw new Error(answer.permissionDecisionReason)
    },
    "tool.execute.after": async ({ sessionID, tool, args }, result) => {
      const call = { tool_name: tool, tool_input: args, tool_response: result?.output }
      if (tool === "question") call.tool_response = { answers: result?.metadata?.answers }
      const { additionalContext } = await hook("PostToolUse", sessionID, call)
      if (additionalContext && typeof result?.output === "string") result.output += `\n\n${additionalContext}`
    },
    "experimental.text.complete": async ({ sessionID, messageID }, { text }) => {
      const key = summaries.has(messageID) ? "compact_summary" : "last_assistant_message"
      await hook("PreToolUse", sessionID, { [key]: text })
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "message.updated" && properties.info.summary === true) summaries.add(properties.info.id)
      const { sessionID, error, status, part } = properties ?? {}
      if (type === "permission.asked" || type === "question.asked") {
        const { id, permission, patterns, metadata, questions } = properties
        const tool_input = { questions, command: metadata?.command ?? patterns?.join(", "), filePath: metadata?.filepath }
        await hook("PermissionRequest", sessionID, { request: id, tool_name: permission ?? "question", tool_input })
      } else if (/^(permission|question)\.(replied|rejected)$/.test(type)) {
        await hook("Answered", sessionID, { request: properties.requestID })
      } else if (type === "message.part.updated" && part.state?.error?.startsWith?.("The user rejected permission")) {
        const refused = { refusal: part.state.error, refused_tool: part.tool, refused_input: part.state.input }
        await hook("Answered", part.sessionID, { request: part.callID, ...refused })
      } else if (type === "session.error" && error?.name === "MessageAbortedError") {
        await hook("Interrupt", sessionID, {})
      } else if (type === "session.error") {
        failures.set(sessionID, { error: error?.name, tool_response: error?.data?.message })
      } else if (type === "session.status" && status.type === "retry" && status.next > Date.now() + LONG_WAIT) {
        const tool_response = `${status.message} Try again in ${Math.round((status.next - Date.now()) / 1000)}s.`
        await hook("StopFailure", sessionID, { error: "usage_limit_exceeded", tool_response })
      } else if (type === "session.idle" && failures.has(sessionID)) {
        await hook("StopFailure", sessionID, failures.get(sessionID))
      } else if (type === "session.idle") {
        await hook("Stop", sessionID, { stop_hook_active: true }) // Nothing can keep it from stopping.
      }
    },
  }
}
