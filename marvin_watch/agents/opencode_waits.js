// opencode waits out a spent limit without saying for how long. Its preset loads this plug-in, which prints that.
// It also passes the human's messages on, with the result of a tool call.
import { spawnSync } from "node:child_process"

const LONGEST_RETRY = 70 * 1000

export const MarvinWatchWaits = async ({ client, directory }) => {
  // They were set for opencode's start, not for the agent's commands.
  delete process.env.Npm_Config_Fetch_Retries
  delete process.env.Npm_Config_Fetch_Timeout
  return {
    "tool.execute.after": async ({ sessionID }, result) => {
      try {
        const { data } = await client.session.get({ path: { id: sessionID } })
        if (data.parentID || typeof result.output !== "string") return // They are not for a subagent.
        const input = JSON.stringify({ hook_event_name: "Listen", session_id: sessionID, cwd: directory })
        const { stdout } = spawnSync("marvin-watch", ["hook", "--cli", "opencode"], { input, encoding: "utf8", timeout: 30000 })
        if (stdout) result.output += `\n\n${JSON.parse(stdout).hookSpecificOutput.additionalContext}`
      } catch {} // Whatever goes wrong here, the agent works on.
    },
    event: async ({ event: { type, properties } }) => {
      const { message, next } = (type === "session.status" && properties.status) || {}
      if (next > Date.now() + LONGEST_RETRY) {
        process.stderr.write(`${JSON.stringify({ type: "marvin-watch.wait", message, until: Math.ceil(next / 1000) })}\n`)
      }
    },
  }
}
