/*
 * metrics.h
 *	  What /metrics shows of each route.
 */
#ifndef RELAY_METRICS_H
#define RELAY_METRICS_H

#include "relay/text.h"

#define HISTOGRAM_BOUNDS 14

typedef struct Histogram
{
	int64_t counts[HISTOGRAM_BOUNDS + 1]; /* not cumulative; the last has no bound */
	double sum_us;
} Histogram;

/* Goes by the route's name, so the counts carry on when a reload replaces the route. */
typedef struct Metrics
{
	int64_t confirmed;
	int64_t refused;  /* sends that cost an attempt */
	int64_t released; /* other sends that failed */
	int in_flight;
	bool sink_is_up;
	Histogram send;
	Histogram lag;

	struct Metrics *next;
	char *route;
	int users;
} Metrics;

/* Each call needs a metrics_release(). */
extern Metrics *metrics_acquire(const char *route);
extern void metrics_release(Metrics *metrics);

extern void histogram_add(Histogram *histogram, int64_t microseconds);

/* Appends every route's metrics, in Prometheus' text format. */
extern void metrics_print(StringInfo text);

#endif
