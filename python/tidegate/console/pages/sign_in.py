"""Signing in and out, and one's own password."""

from fastapi import APIRouter, Request, Response

from tidegate.console.pages.detours import back_to_form
from tidegate.console.pages.faults import Fault
from tidegate.console.pages.rendering import redirect, render
from tidegate.console.pages.typed import Form, Typed
from tidegate.console.pages.visit import Visit
from tidegate.console.security import TheService, address_of, end_session, session_of, start_session
from tidegate.server.refusals import Invalid, Refusal
from tidegate.server.service import Service

router = APIRouter()

ASK_AGAIN_COOKIE = "tidegate_ask_again"
_ASK_AGAIN_SECONDS = 30 * 24 * 60 * 60
_LABELS = {
    "current": ("current", "Current password"),
    "password": ("password", "New password"),
    "again": ("again", "New password again"),
}


@router.get("/")
def home(visit: Visit) -> Response:
    return redirect("/privacy" if visit.who.privacy and not visit.may_create else "/policies")


@router.get("/login")
def sign_in_form(request: Request, typed: Form) -> Response:
    return render(request, "login.html", typed=typed)


@router.post("/login")
def sign_in(request: Request, service: TheService, typed: Form) -> Response:
    if other := typed.text("with"):
        return render(request, "login.html", typed=typed.but(token="" if other == "token" else None))
    try:
        if "token" in typed:
            secret = service.sessions.sign_in_with_token(typed.text("token"), address_of(request))
        else:
            secret = service.sessions.sign_in(typed.text("user"), typed.exactly("password"), address_of(request))
    except Refusal as error:
        return render(request, "login.html", error.status, typed=typed, problems=[Fault(str(error))])
    return signed_in(request, service, secret, typed)


def signed_in(request: Request, service: Service, secret: str, typed: Typed) -> Response:
    """Starts the session, and leads to the page or the form that the visitor wanted."""
    response: Response = redirect(page := typed.address("next") or "/")
    if "unsent" in typed:
        owner, unsent = service.sessions.by_session(secret).name, Typed.parse(typed.text("unsent"))
        response = back_to_form(request, owner, page, unsent, retype=bool(typed.text("retype")))
    start_session(response, secret)
    return response


def ask_again(response: Response) -> None:
    """The provider's own session would otherwise sign the same user in again, with one click."""
    response.set_cookie(ASK_AGAIN_COOKIE, "yes", _ASK_AGAIN_SECONDS, path="/login", httponly=True, samesite="lax")


@router.post("/logout")
def sign_out(visit: Visit) -> Response:
    visit.service.sessions.sign_out(visit.who, session_of(visit.request))
    end_session(response := redirect("/login", "You are signed out."))
    if visit.who.from_provider:
        ask_again(response)
    return response


@router.get("/account")
def account(visit: Visit) -> Response:
    return visit.render("account.html")


@router.post("/account")
def change_password(visit: Visit) -> Response:
    current, new, again = map(visit.typed.exactly, ("current", "password", "again"))
    with visit.attempt(_LABELS):
        if new != again:
            raise Invalid("the two new passwords differ", field="again")
        visit.service.sessions.change_password(
            visit.who, current, new, address_of(visit.request), session_of(visit.request)
        )
        return redirect("/account", "Your password is changed, and your other sessions have ended.")
    return account(visit)
