/* What every shader starts with. All arithmetic is done as written, without `precise`: see
 * spirv.h. */
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require

layout(local_size_x_id = 0) in;
#define THREADS gl_WorkGroupSize.x

/* The same in all of a device's pipelines, and every subgroup is full. */
layout(constant_id = 16) const uint SUBGROUP = 32;

/* An invocation's index in its workgroup, such that those of a subgroup are consecutive. */
#define THREAD (gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID)

/* An address is a uvec2, low word first. Floats(address).at[i] reads or writes through it.
 *
 * lavapipe runs a loop's body once more after the last invocation has left it, and then still loads
 * through addresses that all invocations share. Such an address must be clamped. */
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Ints { int at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer FloatQuads { vec4 at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer WordQuads { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer Addresses { uvec2 at[]; };

bool is_null(uvec2 address) { return address == uvec2(0); }

uvec2 plus(uvec2 address, uint bytes) {
    uint carry;
    uint low = uaddCarry(address.x, bytes, carry);
    return uvec2(low, address.y + carry);
}

/* address + index * stride, which may pass 4 GiB */
uvec2 plus(uvec2 address, uint index, uint stride) {
    uint high, low;
    umulExtended(index, stride, high, low);
    return plus(uvec2(address.x, address.y + high), low);
}

float sigmoid(float x) { return 1 / (1 + exp(min(-x, 80))); }
float silu(float x) { return x * sigmoid(x); }
