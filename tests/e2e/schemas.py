"""Varied JSON Schemas, all of which strict mode takes: from Pydantic, from Zod and by hand."""

import datetime
import decimal
import enum
import ipaddress
import json
import random
import uuid
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import UUID4, AnyUrl, BaseModel, ConfigDict, Field, TypeAdapter, create_model


class Colour(enum.Enum):
    RED = "red"
    QUOTED = 'a "b"\\c'
    FAR = "紫色"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 10


class Point(NamedTuple):
    x: int
    y: float = 0


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog", "pup"]
    tricks: list[str] = Field(default=[], max_length=2)


class Chain(BaseModel):
    model_config = ConfigDict(extra="forbid")
    value: int
    next: "Chain | None" = None


class Sum(BaseModel):
    left: "Sum | Product | int"
    sign: Literal["+"]


class Product(BaseModel):
    left: "Sum | Product | int"
    sign: Literal["*"]


class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: bool


def field(kind, **limits):
    return Annotated[kind, Field(**limits)]


TYPES = {
    "int": int,
    "float": float,
    "bool": bool,
    "str": str,
    "bytes": bytes,
    "any": Any,
    "date": datetime.date,
    "time": datetime.time,
    "datetime": datetime.datetime,
    "timedelta": datetime.timedelta,
    "decimal": decimal.Decimal,
    "price": field(decimal.Decimal, max_digits=5, decimal_places=2),
    "uuid": uuid.UUID,
    "uuid4": UUID4,
    "url": AnyUrl,
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "path": Path,
    "colour": Colour,
    "level": Level,
    "literal": Literal["a", "ab", 1, 1.5, None, True],
    "age": field(int, ge=0, lt=130),
    "cold": field(int, gt=-273, le=-17),
    "huge": field(int, ge=2**62, le=2**62 + 5),
    "sevens": field(int, multiple_of=7, ge=100, le=1000),
    "share": field(float, gt=0, lt=1),
    "narrow": field(float, ge=-0.125, le=-0.1),
    "quarters": field(float, multiple_of=0.25, ge=-2, le=10.6),
    "short": field(str, min_length=2, max_length=5),
    "long": field(str, min_length=30, max_length=60),
    "phone": field(str, pattern=r"^\+?[0-9]{3}-[0-9]{4}$"),
    "word": field(str, pattern=r"^[A-Z][a-z]+$", min_length=4, max_length=6),
    "found": field(str, pattern="[0-9]", max_length=4),
    "tags": field(list[str], min_length=1, max_length=3),
    "matrix": list[list[int]],
    "pair": tuple[int, str],
    "point": Point,
    "counts": dict[str, int],
    "few": field(dict[str, bool], min_length=1, max_length=2),
    "by_colour": dict[Colour, int],
    "by_code": dict[field(str, pattern="^[A-Z]{2}$"), float],
    "either": int | str | None,
    "pet": field(Cat | Dog, discriminator="kind"),
    "chain": Chain,
    "sum": Sum,
    "loose": Loose,
}


def random_model(rng, name, depth=0):
    fields = {}
    for i in range(rng.randint(1, 4)):
        nested = depth < 2 and rng.random() < 0.2
        kind = random_model(rng, f"{name}_{i}", depth + 1) if nested else rng.choice(KINDS)
        kind = rng.choice([kind, kind, kind | None, field(list[kind], max_length=2)])
        fields[f"{rng.choice(['item', 'größe', 'x'])}{i}"] = (kind, rng.choice([..., ..., None]))
    config = ConfigDict(extra=rng.choice(["ignore", "forbid"]))
    return create_model(name, __config__=config, **fields)


KINDS = list(TYPES.values())
INTEGER, STRING = {"type": "integer"}, {"type": "string"}
DRAFT_4 = "http://json-schema.org/draft-04/schema#"


def closed(required=(), **properties):
    shape = {"type": "object", "properties": properties, "additionalProperties": False}
    return shape | {"required": list(required)}


BY_HAND = {
    "true": True,
    "merged": {
        "allOf": [
            {"type": "object", "properties": {"a": {"minimum": 3}}, "required": ["a"]},
            {"properties": {"a": {"type": "integer", "maximum": 5}, "b": STRING}},
        ]
    },
    "beside": closed(a=INTEGER, b=STRING) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
    "filtered": {"type": ["string", "integer"], "enum": ["a", "long", 2, 9, 2.5, None]}
    | {"maxLength": 2, "maximum": 5},
    "two_enums": {"allOf": [{"enum": [1, "a", [1], None]}, {"enum": [1.0, [1], "b"]}]},
    "constant": {"const": {"a": [1, None, {"b": "é\n"}], "c": {}}},
    "null": {"const": None},
    "patterns": {"type": "string", "allOf": [{"pattern": "^[a-c]*$"}, {"pattern": "b.$"}]},
    "ahead": {"type": "string", "pattern": "^(?=.*[0-9])(?!.*aa)[a1]{3,5}$"},
    "astral": {"type": "string", "pattern": "^[😀-😂]é$"},
    "draft4": {"$schema": DRAFT_4, "type": "integer", "minimum": 1, "exclusiveMinimum": True}
    | {"maximum": 3},
    "steps": {"type": "integer", "allOf": [{"multipleOf": 4}, {"multipleOf": 1.5}], "maximum": 99}
    | {"minimum": -99},
    "tuple": {"type": "array", "prefixItems": [INTEGER, STRING, INTEGER], "items": False}
    | {"minItems": 1},
    "empty": {"type": "array", "maxItems": 0},
    "counted": closed("a", a=INTEGER, b=INTEGER, c=INTEGER, d=INTEGER)
    | {"minProperties": 2, "maxProperties": 3},
    "banned": closed(a=False, b=INTEGER),
    "unlisted": {"type": "object", "required": ["a"], "additionalProperties": INTEGER},
    "by_pattern": closed(ab={"minimum": 5}) | {"patternProperties": {"^a": INTEGER, "b$": INTEGER}},
    "names": {"type": "object", "propertyNames": {"maxLength": 2}},
    "wide": closed(**{f"p{i}": {"const": i} for i in range(110)}),
    "one_of": {"oneOf": [INTEGER, STRING, closed("a", a=INTEGER), closed("b", b=INTEGER)]},
    "escaped": {
        "$ref": "#/$defs/a~1b%20c/anyOf/1",
        "$defs": {"a/b c": {"anyOf": [STRING, INTEGER]}},
    },
    "dead_end": closed(a={"$ref": "#/$defs/x"})
    | {"$defs": {"x": closed("x", x={"$ref": "#/$defs/x"})}},
} | {
    name: STRING | {"format": name}
    for name in ["email", "hostname", "uri-reference", "json-pointer"]
}

SCHEMAS = (
    {f"pydantic-{name}": TypeAdapter(kind).json_schema() for name, kind in TYPES.items()}
    | {f"model-{i}": random_model(random.Random(i), "M").model_json_schema() for i in range(90)}
    | json.loads((Path(__file__).parents[1] / "data" / "zod_schemas.json").read_text())
    | BY_HAND
)
