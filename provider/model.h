/* Writes nodes of ONNX Runtime's as an ONNX model, which is how the library takes them. */
#ifndef EP_MODEL_H
#define EP_MODEL_H

#include "graph.h"
#include "protobuf.h"

/* The constants that the nodes read are copied in, unless they are among the graph's inputs. A
 * value that is no tensor is declared as a tensor of bytes. Free the data also after a failure. */
OrtStatus *ep_write_model(ep_writer *writer, const ep_graph *graph, int64_t opset);

#endif
