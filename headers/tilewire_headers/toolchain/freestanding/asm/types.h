/* With the other files here, this lets <linux/types.h> be read for another processor. */
#include <asm-generic/int-ll64.h>
