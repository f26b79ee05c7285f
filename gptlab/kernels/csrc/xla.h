// The one function that XLA calls. It uses the C interface, which needs no C++ library and compiles in no time.
#pragma once
#include <stdio.h>

#include "kernels.h"
#include "xla/ffi/api/c_api.h"

static Buffer buffer(void* described) {
  const auto* x = static_cast<XLA_FFI_Buffer*>(described);
  return {x->data, x->rank, x->dims, x->dtype == XLA_FFI_DataType_BF16};
}

// Give a letter its size, or check the size that it has.
static bool bind(Sizes& sizes, char letter, Index size) {
  if (sizes[int(letter)] < 0) sizes[int(letter)] = size;
  return sizes[int(letter)] == size;
}

// Whether some arrays are those that the words from `word` on describe, up to a colon or the end.
static bool fit(const char* word, void* const* arrays, Index count, Sizes& sizes) {
  for (Index i = 0; i < count; i++) {
    if (*word == ':' || !*word) return false;
    const auto* x = static_cast<XLA_FFI_Buffer*>(arrays[i]);
    const bool is_integer = x->dtype == XLA_FFI_DataType_S32 || x->dtype == XLA_FFI_DataType_U32;
    const bool is_float = x->dtype == XLA_FFI_DataType_F32 || (*word == '~' && x->dtype == XLA_FFI_DataType_BF16);
    if (*word == '#' ? !is_integer : !is_float) return false;
    if (*word == '#' || *word == '~') word++;
    const bool has_star = *word == '*';
    if (has_star) word++;
    const Index letters = strcspn(word, " "), leading = x->rank - letters;
    if (leading < 0 || (leading > 0 && !has_star)) return false;
    if (has_star && !bind(sizes, '*', Buffer{nullptr, leading, x->dims}.size())) return false;
    for (Index axis = leading; axis < x->rank; axis++)
      if (!bind(sizes, *word++, x->dims[axis])) return false;
    if (*word == ' ') word++;
  }
  return *word == ':' || !*word;
}

// A kernel trusts its arrays, so one of another shape or type would be read out of bounds.
static bool takes(const Kernel& kernel, const XLA_FFI_CallFrame* frame) {
  Sizes sizes;
  for (Index& size : sizes) size = -1;
  const char* outputs = strchr(kernel.signature, ':') + 2;
  if (!fit(kernel.signature, frame->args.args, frame->args.size, sizes)) return false;
  if (!fit(outputs, frame->rets.rets, frame->rets.size, sizes)) return false;
  return !kernel.allows || kernel.allows(sizes);
}

static XLA_FFI_Error* refusal(const XLA_FFI_CallFrame* frame, const Kernel* kernel) {
  char message[200] = "gptlab has no such kernel";
  if (kernel) snprintf(message, sizeof message, "gptlab's kernel %s takes only the arrays '%s'", kernel->name, kernel->signature);
  XLA_FFI_Error_Create_Args error = {XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, message, XLA_FFI_Error_Code_INVALID_ARGUMENT};
  return frame->api->XLA_FFI_Error_Create(&error);
}

static void schedule(void* pool, void (*work)(void*), void* data) {
  const auto* frame = static_cast<XLA_FFI_CallFrame*>(pool);
  XLA_FFI_ThreadPool_Schedule_Args task = {XLA_FFI_ThreadPool_Schedule_Args_STRUCT_SIZE, nullptr, frame->ctx, work, data};
  if (XLA_FFI_Error* error = frame->api->XLA_FFI_ThreadPool_Schedule(&task)) {  // this program has no threads
    XLA_FFI_Error_Destroy_Args unwanted = {XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, nullptr, error};
    frame->api->XLA_FFI_Error_Destroy(&unwanted);
    work(data);
  }
}

extern "C" XLA_FFI_Error* gptlab_kernel(XLA_FFI_CallFrame* frame) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {  // XLA asks our version
    XLA_FFI_Metadata* metadata = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)->metadata;
    metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
    metadata->traits = 0;
    return nullptr;
  }
  // The attributes come in the order of their names: kernel, options, precision, threads.
  const auto* name = static_cast<XLA_FFI_ByteSpan*>(frame->attrs.attrs[0]);
  const auto* options = static_cast<XLA_FFI_Array*>(frame->attrs.attrs[1]);
  const auto* bits = static_cast<XLA_FFI_Scalar*>(frame->attrs.attrs[2]);
  const auto* threads = static_cast<XLA_FFI_Scalar*>(frame->attrs.attrs[3]);
  const Precision precision = *static_cast<Index*>(bits->value) == 16 ? Precision::bfloat16 : Precision::float32;
  const Kernel* kernel = find_kernel(name->ptr, name->len);
  if (!kernel || !takes(*kernel, frame)) return refusal(frame, kernel);
  Call call = {{}, {}, static_cast<double*>(options->data), {*static_cast<Index*>(threads->value), schedule, frame}, precision};
  for (Index i = 0; i < frame->args.size; i++) call.in[i] = buffer(frame->args.args[i]);
  for (Index i = 0; i < frame->rets.size; i++) call.out[i] = buffer(frame->rets.rets[i]);
  kernel->run(call);
  return nullptr;
}
