// opencode waits out a spent limit without saying for how long. Its preset loads this plug-in, which prints that.
const LONGEST_RETRY = 70 * 1000

export const MarvinWatchWaits = async () => {
  // They were set for opencode's start, not for the agent's commands.
  delete process.env.Npm_Config_Fetch_Retries
  delete process.env.Npm_Config_Fetch_Timeout
  return {
    event: async ({ event: { type, properties } }) => {
      const { message, next } = (type === "session.status" && properties.status) || {}
      if (next > Date.now() + LONGEST_RETRY) {
        process.stderr.write(`${JSON.stringify({ type: "marvin-watch.wait", message, until: Math.ceil(next / 1000) })}\n`)
      }
    },
  }
}
