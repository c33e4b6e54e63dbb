/*
 * signature.h
 *	  Standard Webhooks signatures.
 */
#ifndef RELAY_SIGNATURE_H
#define RELAY_SIGNATURE_H

#include "relay/text.h"
#include "relay/event.h"

typedef struct Signer Signer;

/*
 * Takes one secret, or several with white space between them while one is
 * being replaced. Returns NULL if any is not "whsec_" and base64; the first may
 * lack that prefix.
 */
extern Signer *signer_create(const char *secrets);
extern void signer_destroy(Signer *signer);

/* Appends the value of the webhook-signature header. */
extern void signer_sign(Signer *signer, const Event *event, const char *timestamp, StringInfo header);

#endif
