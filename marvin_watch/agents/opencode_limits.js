// An agent's rules come after the user's, and the last that matches wins. opencode's preset therefore loads this
// plug-in, which sees the config once all its files are laid together, and puts the user's limits into our agent.

const AGENT = "marvin-watch"
const GRANTED = ["bash", "edit", "external_directory"] // The access level answers a general "ask" for these.

const matches = (pattern, text) => {
  const source = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&").replaceAll("*", ".*").replaceAll("?", ".")
  return new RegExp(`^${source.replace(/ \.\*$/, "( .*)?")}$`, "s").test(text)
}

const mayOverlap = (one, other) => {
  const [first, second] = [one, other].map((pattern) => pattern.split(/[*?]/)[0])
  return first.startsWith(second) || second.startsWith(first)
}

const entries = (value) => Object.entries(typeof value === "string" ? { "*": value } : (value ?? {}))
const inFull = (pattern) => pattern.replace(/^(~|\$HOME)(?=\/|$)/, () => process.env.HOME)

// Nobody is there to be asked, and a question would end the run. At full access opencode answers it with yes.
const unattended = (tool, pattern, action) => {
  if (action !== "ask") return action
  if (!process.env.MARVIN_WATCH_ACCESS) return "allow"
  return pattern === "*" && GRANTED.includes(tool) ? "allow" : "deny"
}

const rulesFor = (tool, tables) =>
  tables
    .filter(([name]) => matches(name, tool))
    .flatMap(([, value]) => entries(value))
    .map(([pattern, action]) => [inFull(pattern), unattended(tool, pattern, action)])

// Each of our allowances is followed by the user's rules, as far as they fall within it.
const narrowed = (ours, users) => {
  const rules = new Map()
  const add = (pattern, action) => {
    rules.delete(pattern)
    rules.set(pattern, action)
  }
  if (!ours.some(([pattern]) => pattern === "*")) users.forEach((rule) => add(...rule))
  for (const [pattern, action] of ours) {
    add(pattern, action)
    if (action !== "allow" || pattern.startsWith("marvin-watch ")) continue // It must be able to keep the brief.
    for (const [theirs, decision] of users) {
      if (matches(theirs, pattern)) add(pattern, decision)
      else if (matches(pattern, theirs) || (decision === "deny" && mayOverlap(pattern, theirs))) add(theirs, decision)
    }
  }
  return Object.fromEntries(rules)
}

export const MarvinWatchLimits = async () => ({
  config: async (config) => {
    const agent = config.agent[AGENT]
    const everyday = entries(config.agent[config.default_agent ?? "build"]?.permission)
    const tables = [...entries(config.permission), ...everyday]
    const ours = agent.permission ?? {}
    const permission = {}
    // Of the rules of the user's everyday agent, ours takes only the limits.
    for (const [tool, value] of everyday) {
      const limits = entries(value).filter(([pattern, action]) => unattended(tool, pattern, action) === "deny")
      if (limits.length) permission[tool] = Object.fromEntries(limits.map(([pattern]) => [pattern, "deny"]))
    }
    for (const tool of new Set([...Object.keys(ours), "bash", "edit"])) {
      delete permission[tool]
      permission[tool] = narrowed(entries(ours[tool]), rulesFor(tool, tables))
    }
    agent.permission = permission
  },
})
