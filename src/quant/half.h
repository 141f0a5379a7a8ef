/* 16-bit floats, converted in portable C with the same results as the hardware instructions. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t bits_from_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bf16(uint16_t half) { return float_from_bits((uint32_t)half << 16); }

static inline float float_from_f16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7FFFU;
    if (rest >= 0x7C00) return float_from_bits(sign | 0x7F800000 | rest << 13);
    if (rest >= 0x0400) return float_from_bits(sign | ((rest << 13) + (112U << 23)));
    return float_from_bits(sign | bits_from_float((float)rest * 0x1p-24F));
}

/* Rounds to nearest, ties to even. */
static inline uint16_t f16_from_float(float value) {
    uint32_t bits = bits_from_float(value), sign = bits >> 16 & 0x8000, rest = bits & 0x7FFFFFFF;
    if (rest > 0x7F800000) return (uint16_t)(sign | 0x7E00);
    if (rest >= 0x477FF000) return (uint16_t)(sign | 0x7C00);
    /* Below 2^-14, adding 0.5 leaves the rounded subnormal in the sum's low bits. */
    if (rest < 0x38800000)
        return (uint16_t)(sign | (bits_from_float(float_from_bits(rest) + 0.5F) & 0x7FF));
    return (uint16_t)(sign | (rest - (112U << 23) + 0xFFF + (rest >> 13 & 1)) >> 13);
}

/* Reads a little-endian 16-bit value at any alignment. */
static inline uint16_t half_at(const uint8_t *bytes) {
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}
