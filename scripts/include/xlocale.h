/*
 * xlocale.h
 *	  Stands in for a header that glibc 2.26 dropped.  The headers of a server
 *	  that was built on an older glibc, as conda-forge's is, still include it.
 */
#include <locale.h>
