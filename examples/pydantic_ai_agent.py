"""A Pydantic AI agent with a memory of one user. It needs `wellkept[llm]` and ANTHROPIC_API_KEY.

python examples/pydantic_ai_agent.py alice "Remember that I prefer tea."
"""

import asyncio
import sys

from pydantic_ai import Agent, RunContext

import wellkept

agent = Agent("anthropic:claude-sonnet-5-6", deps_type=wellkept.AsyncStore, defer_model_check=True)


@agent.instructions
async def add_briefing(ctx: RunContext[wellkept.AsyncStore]) -> str:
    return (await ctx.deps.brief()).markdown()


@agent.tool
async def save_memory(ctx: RunContext[wellkept.AsyncStore], content: str) -> str:
    """Save one thing that is worth knowing in later conversations."""
    return (await ctx.deps.save(content)).message


@agent.tool
async def recall_memories(ctx: RunContext[wellkept.AsyncStore], query: str) -> str:
    """Search what the user has said before."""
    return (await ctx.deps.recall(query)).markdown()


async def main(user: str, prompt: str) -> None:
    async with wellkept.open_async() as store:
        print((await agent.run(prompt, deps=store.for_user(user))).output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
