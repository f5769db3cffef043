// Debian builds comgr without its SPIR-V translator. This library goes in front of it, and does that
// one step with $LLVM_SPIRV. Every other call, and code generation, is the real comgr's.

#include <amd_comgr/amd_comgr.h>
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define OK(call) assert(amd_comgr_##call == AMD_COMGR_STATUS_SUCCESS)

// AMD's fork of the translator writes IR for the GPU. Upstream's writes SPIR, whose generic and
// private address spaces are 4 and 0 where AMD's are 0 and 5.
static const char translate[] =
    "$LLVM_SPIRV -r --spirv-target-env=CL2.0 in.spv -o - | $LLVM_DIS | sed -E '"
    "/^target|^@llvm/d; s/spir_kernel/amdgpu_kernel/; s/spir_func//;"
    "s/ptr addrspace/SPACE/g; s/\\bptr\\b/SPACE(5)/g; s/SPACE\\(4\\)/ptr/g; s/SPACE/ptr addrspace/g;"
    "s/= alloca .*/&, addrspace(5)/' | $LLVM_OPT --mtriple=amdgcn-amd-amdhsa -passes=verify";

static char bytes[1 << 20];

static void translate_all(amd_comgr_data_set_t inputs, amd_comgr_data_set_t outputs) {
  size_t count, size;
  OK(action_data_count(inputs, AMD_COMGR_DATA_KIND_SPIRV, &count));
  for (size_t index = 0; index < count; index++) {
    amd_comgr_data_t spirv, ir;
    OK(action_data_get_data(inputs, AMD_COMGR_DATA_KIND_SPIRV, index, &spirv));
    OK(get_data(spirv, &size, NULL));
    assert(size <= sizeof bytes);
    OK(get_data(spirv, &size, bytes));
    FILE* file = fopen("in.spv", "w");
    assert(fwrite(bytes, size, 1, file) == 1 && fclose(file) == 0);

    file = popen(translate, "r");
    size = fread(bytes, 1, sizeof bytes, file);
    assert(pclose(file) == 0 && size > 0);

    OK(create_data(AMD_COMGR_DATA_KIND_BC, &ir));
    OK(set_data(ir, size, bytes));
    sprintf(bytes, "translated%zu.bc", index);
    OK(set_data_name(ir, bytes));
    OK(data_set_add(outputs, ir));
  }
}

amd_comgr_status_t amd_comgr_do_action(amd_comgr_action_kind_t kind, amd_comgr_action_info_t info,
                                       amd_comgr_data_set_t inputs, amd_comgr_data_set_t outputs) {
  typeof(amd_comgr_do_action)* real = dlsym(dlopen("libreal_comgr.so", RTLD_NOW), __func__);
  if (kind == AMD_COMGR_ACTION_TRANSLATE_SPIRV_TO_BC) {
    translate_all(inputs, outputs);
    return AMD_COMGR_STATUS_SUCCESS;
  }
  if (kind != AMD_COMGR_ACTION_COMPILE_SPIRV_TO_RELOCATABLE)
    return real(kind, info, inputs, outputs);

  size_t size;
  OK(action_info_get_isa_name(info, &size, NULL));
  OK(action_info_get_isa_name(info, &size, bytes));
  printf("compiling for %s\n", bytes);

  amd_comgr_data_set_t ir;
  OK(create_data_set(&ir));
  translate_all(inputs, ir);
  return real(AMD_COMGR_ACTION_CODEGEN_BC_TO_RELOCATABLE, info, ir, outputs);
}
