/*
 * metrics.c
 *	  What /metrics shows of each route.
 */
#include "postgres_fe.h"

#include "relay/metrics.h"

#include "mb/pg_wchar.h"

#define PREFIX "outbox_relay_"

static const int64_t bounds_ms[HISTOGRAM_BOUNDS] = {1, 5, 10, 25, 50, 100, 250, 1000, 2500, 10000, 30000, 60000,
													300000, 3600000};

static Metrics *all_metrics;

Metrics *
metrics_acquire(const char *route)
{
	Metrics **link = &all_metrics;

	while (*link != NULL && strcmp((*link)->route, route) != 0)
		link = &(*link)->next;
	if (*link == NULL)
	{
		*link = pg_malloc0(sizeof(Metrics));
		(*link)->route = pg_strdup(route);
	}
	(*link)->users++;
	return *link;
}

void
metrics_release(Metrics *metrics)
{
	Metrics **link = &all_metrics;

	if (--metrics->users > 0)
		return;
	while (*link != metrics)
		link = &(*link)->next;
	*link = metrics->next;
	free(metrics->route);
	free(metrics);
}

void
histogram_add(Histogram *histogram, int64_t microseconds)
{
	int bucket = 0;

	/* Another machine's clock dated the event, or it was answered as soon as it was sent. */
	microseconds = Max(microseconds, 0);
	while (bucket < HISTOGRAM_BOUNDS && microseconds > bounds_ms[bucket] * 1000)
		bucket++;
	histogram->counts[bucket]++;
	histogram->sum_us += (double) microseconds;
}

static void
print_heading(StringInfo text, const char *name, const char *type, const char *help)
{
	appendStringInfo(text, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

/* Prints a sample up to the end of its first label. One byte that is not UTF-8 would fail the whole scrape. */
static void
begin_sample(StringInfo text, const char *name, const char *suffix, const Metrics *metrics)
{
	int length = (int) strlen(metrics->route);
	bool is_utf8 = pg_encoding_verifymbstr(PG_UTF8, metrics->route, length) == length;

	appendStringInfo(text, PREFIX "%s%s{route=\"", name, suffix);
	for (const char *at = metrics->route; *at != '\0'; at++)
	{
		if (*at == '\\' || *at == '"' || *at == '\n')
			appendStringInfo(text, "\\%c", *at == '\n' ? 'n' : *at);
		else if (!is_utf8 && IS_HIGHBIT_SET(*at))
			appendStringInfo(text, "%%%02X", (unsigned char) *at);
		else
			appendStringInfoChar(text, *at);
	}
	appendStringInfoChar(text, '"');
}

static void
print_sample(StringInfo text, const char *name, const Metrics *metrics, const char *labels, int64_t value)
{
	begin_sample(text, name, "", metrics);
	appendStringInfo(text, "%s} %lld\n", labels, (long long) value);
}

static void
print_histogram(StringInfo text, const char *name, const Metrics *metrics, const Histogram *histogram)
{
	long long count = 0;

	for (int i = 0; i <= HISTOGRAM_BOUNDS; i++)
	{
		count += histogram->counts[i];
		begin_sample(text, name, "_bucket", metrics);
		if (i < HISTOGRAM_BOUNDS)
			appendStringInfo(text, ",le=\"%g\"} %lld\n", (double) bounds_ms[i] / 1000, count);
		else
			appendStringInfo(text, ",le=\"+Inf\"} %lld\n", count);
	}
	begin_sample(text, name, "_sum", metrics);
	appendStringInfo(text, "} %.6f\n", histogram->sum_us / 1e6);
	begin_sample(text, name, "_count", metrics);
	appendStringInfo(text, "} %lld\n", count);
}

void
metrics_print(StringInfo text)
{
	print_heading(text, "events_total", "counter", "Sends that have ended, by their outcome.");
	for (const Metrics *each = all_metrics; each != NULL; each = each->next)
	{
		print_sample(text, "events_total", each, ",outcome=\"confirmed\"", each->confirmed);
		print_sample(text, "events_total", each, ",outcome=\"refused\"", each->refused);
		print_sample(text, "events_total", each, ",outcome=\"released\"", each->released);
	}
	print_heading(text, "in_flight", "gauge", "Events that the sink has not answered yet.");
	for (const Metrics *each = all_metrics; each != NULL; each = each->next)
		print_sample(text, "in_flight", each, "", each->in_flight);
	print_heading(text, "sink_up", "gauge", "0 while nothing gets through, or once the route has stopped.");
	for (const Metrics *each = all_metrics; each != NULL; each = each->next)
		print_sample(text, "sink_up", each, "", each->sink_is_up);
	print_heading(text, "send_seconds", "histogram", "From sending an event to its outcome.");
	for (const Metrics *each = all_metrics; each != NULL; each = each->next)
		print_histogram(text, "send_seconds", each, &each->send);
	print_heading(text, "lag_seconds", "histogram", "From publishing an event to its confirmation.");
	for (const Metrics *each = all_metrics; each != NULL; each = each->next)
		print_histogram(text, "lag_seconds", each, &each->lag);
}
