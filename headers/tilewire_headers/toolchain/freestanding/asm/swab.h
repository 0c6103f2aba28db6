/* <linux/swab.h> has portable code for whatever this file does not define. */
