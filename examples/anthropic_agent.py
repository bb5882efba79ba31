"""Claude with a memory of one user. It needs `wellkept[anthropic]` and ANTHROPIC_API_KEY.

python examples/anthropic_agent.py alice "Remember that I prefer tea."
"""

import sys

from anthropic import Anthropic

import wellkept
from wellkept.integrations.anthropic import WellkeptMemoryTool


def main(user: str, prompt: str) -> None:
    with Anthropic() as client, wellkept.open(user=user) as store:
        message = client.beta.messages.tool_runner(
            model="claude-sonnet-5-6",
            max_tokens=1024,
            messages=[{"role": "user", "content": prompt}],
            tools=[WellkeptMemoryTool(store)],
        ).until_done()
    print("".join(block.text for block in message.content if block.type == "text"))


if __name__ == "__main__":
    main(*sys.argv[1:])
