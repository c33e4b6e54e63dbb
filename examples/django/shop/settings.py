"""The least that Django needs.  Only DATABASES has to do with outbox."""

import secrets

SECRET_KEY = secrets.token_hex()  # nothing here is signed
ALLOWED_HOSTS = ["localhost"]
INSTALLED_APPS = ["shop"]
ROOT_URLCONF = "shop.views"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_TZ = True

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "shop",
        "TEST": {"TEMPLATE": "shop_template"},
    }
}
