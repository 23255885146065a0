"""A Django site with its cache and its logins at the URL given as the first argument."""

import sys

import django
from console import serve
from django.conf import settings
from django.contrib import auth
from django.core.cache import cache
from django.core.management import call_command
from django.http import HttpRequest, HttpResponse
from django.test import Client
from django.urls import path

settings.configure(
    CACHES={
        "default": {
            "BACKEND": "django.core.cache.backends.redis.RedisCache",
            "LOCATION": sys.argv[1],
        }
    },
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    ALLOWED_HOSTS=["testserver"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    ROOT_URLCONF=__name__,
    SECRET_KEY="for tests only",
)
django.setup()
call_command("migrate", verbosity=0)
users = auth.get_user_model().objects
for username in ("first", "second", "third", "fourth"):
    users.create(username=username)


def login_view(request: HttpRequest, name: str) -> HttpResponse:
    auth.login(request, users.get(username=name))
    return HttpResponse()


def whoami_view(request: HttpRequest) -> HttpResponse:
    return HttpResponse(request.user.get_username() or "nobody")


def logout_view(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return HttpResponse("ok")


urlpatterns = [
    path("login/<name>", login_view),
    path("whoami", whoami_view),
    path("logout", logout_view),
]


def visit(page: str, cookie: str) -> str:
    return Client(headers={"cookie": cookie}).get(page).content.decode()


def login(name: str) -> str:
    session = Client().get(f"/login/{name}").cookies["sessionid"]
    return f"sessionid={session.value}"


def whoami(cookie: str) -> str:
    return visit("/whoami", cookie)


def logout(cookie: str) -> str:
    return visit("/logout", cookie)


def put(seconds: str, *pairs: str) -> str:
    cache.set_many(dict(pair.split("=") for pair in pairs), timeout=int(seconds))
    return "ok"


def get(*keys: str) -> str:
    return " ".join(f"{key}={value}" for key, value in cache.get_many(keys).items())


def delete(key: str) -> bool:
    return cache.delete(key)


serve(login, whoami, logout, put, get, delete)
