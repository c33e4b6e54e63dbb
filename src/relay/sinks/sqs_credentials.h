/*
 * sqs_credentials.h
 *	  The keys that sign requests to AWS: fixed ones, or those of a role.
 */
#ifndef RELAY_SQS_CREDENTIALS_H
#define RELAY_SQS_CREDENTIALS_H

#include "relay/sink.h"

typedef struct AwsKeys
{
	char *access_key;
	char *secret_key;
	char *session_token; /* or NULL */
} AwsKeys;

typedef struct AwsCredentials AwsCredentials;

/*
 * Chooses the source by the variables that are set, and connects to nothing yet.
 * If none is, or one is wrong, that is a bad_setting(). "ca_file" may be NULL,
 * and must outlive the result.
 */
extern AwsCredentials *aws_credentials_open(const SinkOptions *options, const char *queue_host, const char *region,
											const char *ca_file);
extern void aws_credentials_close(AwsCredentials *credentials);

/*
 * The keys to sign with now, valid until the next call of any function here. It
 * starts a renewal when one is due. After NULL, the sink's waiter runs when there
 * are keys or the request for them has failed.
 */
extern const AwsKeys *aws_credentials_get(AwsCredentials *credentials);

/* Call this from the sink's collect(). If a renewal has just failed and no keys are left, it returns why. */
extern const char *aws_credentials_collect(AwsCredentials *credentials);

/* AWS has said that the keys have expired. Returns false if they are fixed, and so cannot be renewed. */
extern bool aws_credentials_expire(AwsCredentials *credentials);

#endif
