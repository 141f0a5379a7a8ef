# Compiles the compute shaders to SPIR-V. `shader_files` lists the results, for embedding.
set(shader_folder ${BOUGH_ROOT}/src/backends/vulkan/shaders)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/shaders)

# add_shader(NAME SOURCE [MACRO=VALUE...]) compiles shaders/SOURCE.comp as the kernel NAME. It is
# not optimised here: every driver does that again.
function(add_shader name source)
  set(output ${CMAKE_BINARY_DIR}/shaders/${name})
  list(TRANSFORM ARGN PREPEND -D)
  add_custom_command(
    OUTPUT ${output} DEPENDS ${shader_folder}/${source}.comp DEPFILE ${output}.d VERBATIM
    COMMAND ${GLSLC} --target-env=vulkan1.2 -Werror -MD -MF ${output}.d ${ARGN} -o ${output}
            ${shader_folder}/${source}.comp)
  set(shader_files ${shader_files} ${output} PARENT_SCOPE)
endfunction()

foreach(name attend bandwidth combine convolve deltanet_inputs deltanet_output deltanet_state embed
        encoder_attend keep merge_rows merge_spans moe_sort move_path norm_row prepare route
        select_rows store)
  add_shader(${name} ${name})
endforeach()
foreach(name product_rows product_tiles)
  add_shader(${name} ${name} INTEGER_DOT=0)
  add_shader(${name}_dot ${name} INTEGER_DOT=1)
endforeach()
