// Prints tests/data/zod_schemas.json: what Zod 4 emits for two drafts of JSON Schema.
// It needs the `zod` package where Node can find it.
import * as zod from "zod";

function shapes(z) {
  const tree = z.object({ name: z.string(), children: z.array(z.lazy(() => tree)).max(2) });
  const point = z.object({ x: z.number(), y: z.number() });
  const shape = (kind, fields) => z.object({ kind: z.literal(kind), ...fields });
  return {
    email: z.string().email(),
    uuid: z.string().uuid(),
    url: z.string().url(),
    datetime: z.string().datetime({ offset: true }),
    date: z.string().date(),
    ulid: z.string().ulid(),
    base64: z.string().base64(),
    affixes: z.string().startsWith("a.").endsWith(":").max(12),
    slug: z.string().regex(/^[a-z]+(?:-[a-z]+)*$/).min(3).max(9),
    count: z.number().int().positive(),
    share: z.number().gt(0).lte(1),
    stepped: z.number().int().multipleOf(5).min(-20).max(99),
    colour: z.enum(["red", "green", "blue"]).nullable(),
    literals: z.union([z.literal(1), z.literal("one"), z.literal(true)]),
    scalars: z.union([z.string(), z.number(), z.null()]),
    pair: z.tuple([z.string(), z.boolean()]),
    row: z.tuple([z.string()]).rest(z.number()),
    scores: z.record(z.string(), z.number().int()),
    keyed: z.record(z.enum(["a", "b"]), z.boolean()),
    optional: z.object({ id: z.number(), note: z.string().optional(), n: z.number().default(1) }),
    loose: z.object({ id: z.number() }).catchall(z.string()),
    reused: z.object({ from: point, to: point.nullish() }),
    tagged: z.discriminatedUnion("kind", [shape("dot", {}), shape("disc", { r: z.number() })]),
    tree,
    anything: z.array(z.any()).min(1).max(3),
  };
}

const named = (prefix, options) =>
  Object.entries(shapes(zod)).map(([name, s]) => [`${prefix}-${name}`, zod.toJSONSchema(s, options)]);
const all = [...named("zod", {}), ...named("zod-draft7", { target: "draft-7", reused: "ref" })];
console.log(`{\n${all.map((pair) => pair.map((x) => JSON.stringify(x)).join(": ")).join(",\n")}\n}`);
