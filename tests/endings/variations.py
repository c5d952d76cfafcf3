"""Wordings and layouts of each kind, written for this project and model-labelled. `None` is no death."""

import json
import textwrap

WORDINGS = {
    "usage-limit": [
        "Daily token limit exceeded for your plan.",
        "You've run out of credits. Top up to continue.",
        "Your Max plan's weekly allowance is used up until Tuesday.",
        "The workspace spend limit was exceeded.",
        "Your account has insufficient funds.",
        "Individual quota reached. Contact your administrator to enable overages.",
        "You have no remaining credits.",
        "Premium request limit reached for this billing period.",
        "Haiku limit reached · resets 3am",
        "Your prepayment credits are depleted.",
        "Weekly limit reached · resets Mon 9am",
        "You've reached your Sonnet weekly limit.",
        "Your workspace is out of credits. Ask your workspace owner to add more.",
        "You have used all of your included premium requests for this month.",
        "Your team has reached its monthly spending limit.",
        "Insufficient Balance",
        "This request requires more credits, or fewer max_tokens. You requested up to 32000 tokens.",
        "Rate limit exceeded: free-models-per-day. Add 10 credits to unlock 1000 free model requests per day",
        "Usage limit reached for gemini-3-pro-preview. Access resets at 4:00 PM PST.",
        "Billing hard limit has been reached",
        "Your free trial has ended. Upgrade to a paid plan to continue.",
        "Monthly usage cap hit. Contact your administrator.",
        "Quota exceeded for quota metric 'Requests' and limit 'Requests per day per user'",
        "Opus 5 requires extra usage. /extra-usage to enable it.",
        "Too many tokens per day, please wait before trying again.",
        "Your usage allocation has been disabled by your admin",
        "Extra usage is turned off for your organization. Ask your admin to enable it.",
        "Your admin has disabled extra usage.",
        "Your group's usage limit is set to $0",
        "Key limit exceeded (total limit). Manage it in your settings.",
        "This API key has reached its credit limit.",
        "Budget has been exceeded! Current cost: 10.2, Max budget: 10.0",
        "Switched to Sonnet 5 because Fable 5 requires usage credits. You've hit your weekly limit.",
    ],
    "throttled": [
        "Number of request tokens has exceeded your per-minute rate limit",
        "The engine is currently overloaded, please try again later",
        "Request rate increased too quickly. Slow down.",
        "upstream returned HTTP 429",
        "You are being rate limited. Retry in 20s.",
        "Quota exceeded for aiplatform.googleapis.com/online_prediction_input_tokens_per_minute_per_base_model",
        "Rate limit reached for gpt-5 in organization org-x on tokens per min (TPM): Limit 30000, Used 29000.",
        "Quota exceeded. quotaId: GenerateRequestsPerMinutePerProjectPerModel-FreeTier",
        "ThrottlingException: Too many tokens, please wait before trying again.",
        "Server is temporarily limiting requests (not your usage limit)",
        "Selected model is at capacity. Please try a different model.",
        "No capacity available for model gemini-2.5-pro on the server",
        "Concurrency limit exceeded for account, please retry later",
        "Request too large for gpt-5 in organization org-x on tokens per min (TPM): Limit 30000, Requested 41000.",
        "API key rate limit exceeded",
    ],
    "auth": [
        "The provided API key has been deleted or is invalid.",
        "No API key found for provider anthropic",
        "Login expired. Run `codex login`.",
        "Your SSO session has timed out. Please re-authenticate.",
        "Account suspended for a breach of the terms.",
        "Request had invalid authentication credentials.",
        "OAuth token revoked · Please run /login",
        "Your access token could not be refreshed because your refresh token was already used.",
        "This organization has been disabled.",
        "Your account does not have access to Claude Code. Please contact your administrator.",
        "The security token included in the request is expired",
        "Could not load credentials from any providers",
        "Your session has expired. Please sign in.",
        "API key was reported as leaked. Please use another API key.",
        "Unauthorized: bad credentials",
        "Your authentication token has been invalidated. Please try signing in again.",
        "Encountered invalidated oauth token for user, failing request",
        "The token for this device was revoked.",
        "unexpected status 402 Payment Required: deactivated_workspace",
        "Your workspace is not authorized to use this product.",
        "Your current account is not eligible for Gemini Code Assist for individuals.",
        "Your plan does not include Claude Code.",
        "This model is not supported when using Codex with a ChatGPT account.",
        "Opus is not available on the Pro plan.",
        "To use Codex with your ChatGPT plan, upgrade to Plus.",
        "You are not a member of this workspace.",
    ],
    "context": [
        "This model's maximum context length is 200000 tokens. However, your messages resulted in 231004 tokens.",
        "The conversation no longer fits in the context window.",
        "Input is too long for requested model.",
        "Context window exceeded while summarising.",
        "Request too large: reduce the length of the messages.",
        "Error during compaction: Conversation too long. Press esc twice to go up a few messages and try again.",
        "input length and max_tokens exceed context limit: 198000 + 32000 > 200000",
        "Your input exceeds the context window of this model. Please adjust your input and try again.",
        "Context limit reached · /compact or /clear to continue",
        "Session too large to compact - context exceeds model limit even after stripping media",
        "prompt token count of 140213 exceeds the limit of 128000",
        "the request exceeds the available context size, try increasing it",
        "Request too large (max 32MB). Try with a smaller file.",
        "unexpected status 413 Payload Too Large",
        "Request exceeds the maximum allowed number of bytes.",
        "Request payload size exceeds the limit: 20971520 bytes.",
        "An image in the conversation exceeds the dimension limit for many-image requests (2000px).",
        "image exceeds 5 MB maximum: 7340032 bytes > 5242880 bytes",
        "Too much media: 0 document pages + 104 images > 100",
        "Input exceeds the maximum length of 1048576 characters.",
        "Invalid request: Your request exceeded model token limit: 262144",
        "Input tokens exceed the configured token limit of 272000.",
    ],
    None: [
        "Sonnet limit reached, continuing with Haiku",
        "You have 10% of your daily quota left.",
        "AssertionError: expected 3 retries, got 2",
        "error: file size limit exceeded",
        "ssh: connect to host build port 22: Connection refused",
        "Weekly Opus limit hit; switched to Sonnet for the rest of this session.",
        "Quota exceeded on gemini-2.5-pro. Falling back to gemini-2.5-flash.",
        "You're close to your weekly limit.",
        "Switched to Opus 4.8 because Fable 5 requires usage credits",
        "Now using Sonnet 5 · Fable 5 requires usage credits",
        "Switched to Sonnet (Opus 5 requires extra usage)",
        "Fable 5 requires usage credits, so this session has switched to Opus.",
        "error: the request exceeded the maximum number of retries",
        "write failed: file too large",
        "OSError: [Errno 122] Disk quota exceeded",
        "SyntaxError: invalid token at line 3",
        "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory",
        "error: no usage string is defined for this command",
        "fatal: Authentication is fine, but the branch is protected",
    ],
}


def _body(message):
    return {"error": {"message": message, "details": [{"domain": "global", "reason": "refused"}] * 3}}


def _each(prefix, text):
    return "\n".join(prefix + line for line in text.split("\n"))


LAYOUTS = {
    "indented body": lambda message: f"API Error: {json.dumps(_body(message), indent=4)}",
    "body in a list": lambda message: json.dumps([_body(message)], indent=2),
    "wrapped body": lambda message: textwrap.fill(json.dumps(_body(message)), 60, break_on_hyphens=False),
    "body in a string": lambda message: f"Error: {json.dumps({'message': json.dumps(_body(message), indent=2)})}",
    "npm": lambda message: (
        f"{message}\nnpm error code 1\nnpm error path /app\nnpm error command failed\n"
        "npm error command sh -c agent\nnpm error A complete log of this run can be found in: debug-0.log"
    ),
    "make": lambda message: f"{message}\nmake[1]: *** [Makefile:4: night] Error 1\nmake: *** [all] Error 2",
    "CI": lambda message: _each(
        "2026-12-25T11:39:58.1234567Z ", f"{message}\n##[error]Process completed with exit code 1."
    ),
    "compose": lambda message: (
        _each("agent-1  | ", json.dumps(_body(message), indent=2)) + "\nagent-1 exited with code 1"
    ),
    "journal": lambda message: _each("Dec 25 11:39:58 desk night.sh[812]: ", textwrap.fill(message, 50)),
    "python": lambda message: (
        f'{message}\nTraceback (most recent call last):\n  File "go.py", line 3, in <module>\n'
        "    run(argv, check=True)\nsubprocess.CalledProcessError: Command '['agent']' returned non-zero exit status 1."
    ),
    "script": lambda message: f"== night run ==\n{message}\nERROR: the agent failed (rc=1)\nCleaning up...\nBye.",
}
