/* An application's own nanopb, Jansson, zlib and volk, and a name of its own that the library uses
 * too. If the static library met them, the link would fail or the model would end here. */
#include <stdlib.h>

#define RIVAL(name)                                                                                \
    void name(void);                                                                               \
    void name(void)                                                                                \
    {                                                                                              \
        abort();                                                                                   \
    }

RIVAL(pb_istream_from_buffer)
RIVAL(pb_decode_varint)
RIVAL(json_loadb)
RIVAL(inflate)
RIVAL(volkInitialize)
RIVAL(vkCreateInstance)
RIVAL(dn_file_open)
