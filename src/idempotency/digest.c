/*
 * digest.c
 *	  The SHA-256 of a JSON value, equal exactly when the values are.
 *
 * Hashing the text would tell 30 from 30.0, and going through a double would
 * confuse large integers.  So the value is walked, and each piece is hashed as
 * a tag, a length where it needs one, and its canonical bytes.
 */
#include "postgres.h"

#include "common/cryptohash.h"
#include "core/access.h"
#include "core/args.h"
#include "core/json.h"
#include "core/utf8.h"
#include "idempotency/digest.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

/* The bytea that numeric_send() gives: big-endian, with digits in base 10000. */
typedef struct SentNumeric
{
	int32 vl_len_;
	uint16 ndigits;
	uint16 weight;
	uint16 sign;
	uint16 scale; /* affects only how it is shown */
	uint16 digits[FLEXIBLE_ARRAY_MEMBER];
} SentNumeric;

#define DECIMALS_PER_DIGIT 4
#define SENT_NEGATIVE 0x4000

typedef struct Member
{
	Utf8 name;
	JsonbValue value;
} Member;

/* Making a context, or handing it a few bytes, costs more than hashing a small value. */
static pg_cryptohash_ctx *sha256 = NULL;
static uint8 pending[1024];
static size_t pending_length;
static bool needs_conversion;

static void add_container(JsonbContainer *container);

static void
check_hash(int status)
{
	if (status < 0)
		ereport(ERROR, (errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not compute a SHA-256")));
}

/* The context lasts as long as the backend, so it gets an owner that is never released. */
static void
create_context(void)
{
	ResourceOwner owner = CurrentResourceOwner;
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	CurrentResourceOwner = ResourceOwnerCreate(NULL, "outbox digest");
	sha256 = pg_cryptohash_create(PG_SHA256);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(caller);
}

void
digest_begin(void)
{
	if (sha256 == NULL)
		create_context();
	check_hash(pg_cryptohash_init(sha256));
	pending_length = 0;
	needs_conversion = utf8_needs_conversion();
}

static void
flush(void)
{
	check_hash(pg_cryptohash_update(sha256, pending, pending_length));
	pending_length = 0;
}

static inline void
append(const void *bytes, size_t length)
{
	if (length <= sizeof(pending) - pending_length)
	{
		memcpy(pending + pending_length, bytes, length);
		pending_length += length;
		return;
	}
	flush();
	check_hash(pg_cryptohash_update(sha256, bytes, length));
}

static inline void
append_int32(int32 value)
{
	uint32 big_endian = pg_hton32((uint32) value);

	append(&big_endian, sizeof(big_endian));
}

static inline void
append_head(char tag, int32 count)
{
	append(&tag, 1);
	append_int32(count);
}

void
digest_finish(Digest *digest)
{
	flush();
	check_hash(pg_cryptohash_final(sha256, digest->bytes, sizeof(digest->bytes)));
	SET_VARSIZE(digest, sizeof(Digest));
}

static void
add_utf8(Utf8 string)
{
	append_head('s', string.length);
	append(string.bytes, string.length);
	if (string.converted != NULL)
		pfree(string.converted);
}

void
digest_add_string(const char *bytes, int length)
{
	add_utf8(needs_conversion ? utf8_from_server(bytes, length) : (Utf8){bytes, length});
}

void
digest_add_bytes(const char *bytes, int length)
{
	append_head('b', length);
	append(bytes, length);
}

void
digest_add_null(void)
{
	append("n", 1);
}

void
digest_add_array(int count)
{
	append_head('[', count);
}

/* The number is decimals * 10^exponent.  Zero has no digits, exponent 0 and no sign. */
static void
add_decimal(bool negative, const char *decimals, int count, int32 exponent)
{
	for (; count > 0 && decimals[0] == '0'; count--)
		decimals++;
	for (; count > 0 && decimals[count - 1] == '0'; count--)
		exponent++;
	append_head(negative ? '-' : '+', count);
	append(decimals, count);
	append_int32(count > 0 ? exponent : 0);
}

void
digest_add_integer(int64 value)
{
	char decimals[MAXINT8LEN + 1];
	int length = pg_lltoa(value, decimals);
	int sign = value < 0 ? 1 : 0;

	add_decimal(value < 0, decimals + sign, length - sign, 0);
}

/* The text form will not do: that of 1e100000 has 100,001 digits. */
static void
add_numeric(Numeric value)
{
	SentNumeric *sent = (SentNumeric *) DatumGetPointer(DirectFunctionCall1(numeric_send, NumericGetDatum(value)));
	int ndigits = pg_ntoh16(sent->ndigits);
	int weight = (int16) pg_ntoh16(sent->weight);
	int count = ndigits * DECIMALS_PER_DIGIT;
	char few[64];
	char *decimals = count <= (int) sizeof(few) ? few : palloc(count);
	char *next = decimals;

	for (int i = 0; i < ndigits; i++)
	{
		int digit = pg_ntoh16(sent->digits[i]);

		*next++ = (char) ('0' + digit / 1000);
		*next++ = (char) ('0' + digit / 100 % 10);
		*next++ = (char) ('0' + digit / 10 % 10);
		*next++ = (char) ('0' + digit % 10);
	}
	add_decimal(pg_ntoh16(sent->sign) == SENT_NEGATIVE, decimals, count, (weight + 1 - ndigits) * DECIMALS_PER_DIGIT);
	if (decimals != few)
		pfree(decimals);
	pfree(sent);
}

static void
add_value(const JsonbValue *value)
{
	CHECK_FOR_INTERRUPTS();
	switch (value->type)
	{
		case jbvNull:
			digest_add_null();
			break;
		case jbvBool:
			append(value->val.boolean ? "t" : "f", 1);
			break;
		case jbvNumeric:
			add_numeric(value->val.numeric);
			break;
		case jbvString:
			digest_add_string(value->val.string.val, value->val.string.len);
			break;
		case jbvBinary:
			add_container(value->val.binary.data);
			break;
		default:
			elog(ERROR, "unexpected jsonb value type %d", (int) value->type);
	}
}

/* Shorter names first, then byte by byte: in UTF-8 this is the order that jsonb stores. */
static int
compare_members(const void *a, const void *b)
{
	const Utf8 *x = &((const Member *) a)->name;
	const Utf8 *y = &((const Member *) b)->name;

	return x->length != y->length ? x->length - y->length : memcmp(x->bytes, y->bytes, x->length);
}

/* Conversion changes the names' lengths and bytes, and so their order. */
static void
add_converted_members(JsonbIterator **iterator, int count)
{
	Member *members = MemoryContextAllocHuge(CurrentMemoryContext, sizeof(Member) * count);

	for (int i = 0; i < count; i++)
	{
		JsonbValue *value = &members[i].value;

		(void) JsonbIteratorNext(iterator, value, true);
		members[i].name = utf8_from_server(value->val.string.val, value->val.string.len);
		(void) JsonbIteratorNext(iterator, value, true);
	}
	qsort(members, count, sizeof(Member), compare_members);
	for (int i = 0; i < count; i++)
	{
		add_utf8(members[i].name);
		add_value(&members[i].value);
	}
	pfree(members);
}

static void
add_container(JsonbContainer *container)
{
	JsonbIterator *iterator = JsonbIteratorInit(container);
	int count = (int) JsonContainerSize(container);
	JsonbValue value;
	JsonbIteratorToken token;

	check_stack_depth();
	(void) JsonbIteratorNext(&iterator, &value, true);
	if (JsonContainerIsObject(container))
	{
		append_head('{', count);
		if (utf8_needs_conversion())
			add_converted_members(&iterator, count);
	}
	else if (!JsonContainerIsScalar(container))
		digest_add_array(count);
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_END_ARRAY && token != WJB_END_OBJECT)
		add_value(&value);
}

void
digest_add_jsonb(Datum jsonb)
{
	Jsonb *detoasted = DatumGetJsonbP(jsonb);

	add_container(&detoasted->root);
	if (PointerGetDatum(detoasted) != jsonb)
		pfree(detoasted);
}

void
digest_jsonb(Digest *digest, Datum jsonb)
{
	digest_begin();
	digest_add_jsonb(jsonb);
	digest_finish(digest);
}

void
digest_json_array(Digest *digest, JsonbValue *array)
{
	digest_begin();
	digest_add_array(array->val.array.nElems);
	for (int i = 0; i < array->val.array.nElems; i++)
	{
		JsonbValue *element = &array->val.array.elems[i];

		if (element->type == jbvArray || element->type == jbvObject)
			add_container(&json_encode(element)->root);
		else
			add_value(element);
	}
	digest_finish(digest);
}

bool
digest_matches(const Digest *digest, Datum stored)
{
	bytea *other = DatumGetByteaPP(stored);

	return VARSIZE_ANY_EXHDR(other) == sizeof(digest->bytes) &&
		   memcmp(VARDATA_ANY(other), digest->bytes, sizeof(digest->bytes)) == 0;
}

PG_FUNCTION_INFO_V1(outbox_digest);
Datum
outbox_digest(PG_FUNCTION_ARGS)
{
	Datum params = arg_payload(fcinfo, 0, "params");
	Digest *digest = palloc(sizeof(Digest));

	access_require_some();
	digest_jsonb(digest, params);
	return DigestGetDatum(digest);
}
