/*
 * signature.c
 *	  Standard Webhooks signatures: HMAC-SHA256 of "id.timestamp.body".
 */
#include "postgres_fe.h"

#include "relay/signature.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "relay/log.h"

#define SECRET_PREFIX "whsec_"
#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
#define WHITE_SPACE " \t\r\n"

struct Signer
{
	EVP_MAC_CTX *hmac;
	Signer *next;
};

static void
check_openssl(bool succeeded)
{
	if (!succeeded)
		fatal(EXIT_INTERNAL, "OpenSSL could not compute HMAC-SHA256");
}

static EVP_MAC_CTX *
create_hmac(const unsigned char *key, size_t length)
{
	char digest[] = "SHA256";
	OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
							   OSSL_PARAM_construct_end()};
	EVP_MAC *algorithm = EVP_MAC_fetch(NULL, "HMAC", NULL);
	EVP_MAC_CTX *hmac = algorithm ? EVP_MAC_CTX_new(algorithm) : NULL;

	check_openssl(hmac != NULL && EVP_MAC_init(hmac, key, length, parameters));
	EVP_MAC_free(algorithm);
	return hmac;
}

/* NULL if the secret is malformed. Its padding may be left off. */
static EVP_MAC_CTX *
read_secret(const char *secret)
{
	StringInfoData padded = {0};
	size_t digits;
	unsigned char *key;
	EVP_MAC_CTX *hmac;

	if (strncmp(secret, SECRET_PREFIX, strlen(SECRET_PREFIX)) == 0)
		secret += strlen(SECRET_PREFIX);
	digits = strspn(secret, BASE64_DIGITS);
	if (digits == 0 || digits % 4 == 1 || secret[digits + strspn(secret + digits, "=")] != '\0')
		return NULL;

	text_reset(&padded);
	appendBinaryStringInfo(&padded, secret, digits);
	appendBinaryStringInfo(&padded, "==", (4 - digits % 4) % 4);
	key = pg_malloc0(padded.len);
	EVP_DecodeBlock(key, (unsigned char *) padded.data, (int) padded.len);
	hmac = create_hmac(key, digits * 3 / 4);
	free(key);
	text_free(&padded);
	return hmac;
}

Signer *
signer_create(const char *secrets)
{
	char *copy = pg_strdup(secrets);
	char *rest = NULL;
	Signer *first = NULL;
	Signer **link = &first;

	for (const char *secret = strtok_r(copy, WHITE_SPACE, &rest); secret != NULL;
		 secret = strtok_r(NULL, WHITE_SPACE, &rest))
	{
		/* Without its prefix, a further secret is more likely the rest of one that was wrapped. */
		EVP_MAC_CTX *hmac = first == NULL || starts_with(secret, SECRET_PREFIX) ? read_secret(secret) : NULL;

		if (hmac == NULL)
		{
			signer_destroy(first);
			first = NULL;
			break;
		}
		*link = pg_malloc0(sizeof(Signer));
		(*link)->hmac = hmac;
		link = &(*link)->next;
	}
	free(copy);
	return first;
}

void
signer_destroy(Signer *signer)
{
	while (signer != NULL)
	{
		Signer *next = signer->next;

		EVP_MAC_CTX_free(signer->hmac);
		free(signer);
		signer = next;
	}
}

static bool
add_bytes(EVP_MAC_CTX *hmac, const char *bytes, size_t length)
{
	return EVP_MAC_update(hmac, (const unsigned char *) bytes, length);
}

void
signer_sign(Signer *signer, const Event *event, const char *timestamp, StringInfo header)
{
	for (; signer != NULL; signer = signer->next)
	{
		/* A copy starts with the key already worked in. */
		EVP_MAC_CTX *hmac = EVP_MAC_CTX_dup(signer->hmac);
		unsigned char digest[EVP_MAX_MD_SIZE];
		size_t length = 0;

		check_openssl(hmac != NULL && add_bytes(hmac, event->id, strlen(event->id)) &&
					  add_bytes(hmac, ".", 1) && add_bytes(hmac, timestamp, strlen(timestamp)) &&
					  add_bytes(hmac, ".", 1) && add_bytes(hmac, event->body, event->body_length) &&
					  EVP_MAC_final(hmac, digest, &length, sizeof(digest)));
		EVP_MAC_CTX_free(hmac);

		appendStringInfoString(header, "v1,");
		text_append_base64(header, digest, length);
		if (signer->next != NULL)
			appendStringInfoChar(header, ' ');
	}
}
