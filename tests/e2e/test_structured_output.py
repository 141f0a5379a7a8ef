"""JSON Schemas through the server and the OpenAI SDK."""

from matching import check_reply
from pydantic import BaseModel, Field
from schemas import SCHEMAS, Colour
from serving import HELLO, Server

# A model with random weights closes a string only by chance, so these have no endless ones.
BOUNDED = ["age", "narrow", "short", "phone", "datetime", "uuid4", "ipv6", "literal", "chain"]


def answer(server, schema, **fields):
    wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema, "strict": True}}
    reply = server.post("/v1/chat/completions", messages=HELLO, response_format=wanted, **fields)
    [choice] = reply["choices"]
    assert choice["finish_reason"] == "stop"
    return choice["message"]["content"]


def test_any_model_answers_validly_and_alike_with_drafting_on_and_off(bough, data):
    schemas = [SCHEMAS[f"pydantic-{name}"] for name in BOUNDED]
    replies = {}
    for draft in ("off", "lookup"):
        with Server(bough, data / "tiny" / "llama", "-c", 1024, "--draft", draft) as server:
            replies[draft] = [answer(server, s, temperature=1, seed=1) for s in schemas * 2]
    assert replies["off"] == replies["lookup"]
    for schema, text in zip(schemas * 2, replies["off"], strict=True):
        check_reply(schema, text)


class Apple(BaseModel):
    colour: Colour
    grams: int = Field(ge=50, le=400)


def test_a_real_model_fills_a_pydantic_model(bough, smollm):
    messages = [{"role": "system", "content": "JSON."}, {"role": "user", "content": "An apple"}]
    with Server(bough, smollm, "-c", 256) as server:
        reply = server.client.chat.completions.parse(
            model="m", messages=messages, response_format=Apple, temperature=0
        )
    assert isinstance(reply.choices[0].message.parsed, Apple)
