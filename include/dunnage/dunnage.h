/* All of Dunnage that needs no Vulkan header. core.h states the conventions. */
#ifndef DUNNAGE_DUNNAGE_H
#define DUNNAGE_DUNNAGE_H

#include <dunnage/attention.h>
#include <dunnage/budget.h>
#include <dunnage/buffer.h>
#include <dunnage/cache.h>
#include <dunnage/compute.h>
#include <dunnage/core.h>
#include <dunnage/device.h>
#include <dunnage/elementwise.h>
#include <dunnage/gpus.h>
#include <dunnage/graph.h>
#include <dunnage/image.h>
#include <dunnage/kernel.h>
#include <dunnage/layout.h>
#include <dunnage/memory.h>
#include <dunnage/model.h>
#include <dunnage/move.h>
#include <dunnage/plan.h>
#include <dunnage/profile.h>
#include <dunnage/quantization.h>
#include <dunnage/queue.h>
#include <dunnage/recording.h>
#include <dunnage/recurrence.h>
#include <dunnage/resize.h>
#include <dunnage/scope.h>
#include <dunnage/stream.h>
#include <dunnage/tensor.h>
#include <dunnage/trace.h>
#include <dunnage/view.h>
#include <dunnage/weights.h>

#endif
