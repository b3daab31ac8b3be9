"""What a user does in Airflow's pages."""


def log_in(page, user, password):
    """Through the form of the simple auth manager, or of FAB."""
    page.locator("input[name=username]").fill(user)
    page.locator("input[name=password]").fill(password)
    page.locator("[type=submit]").click()
    page.get_by_role("link", name="Corpora").wait_for()


def open_corpora(page, recipe):
    page.get_by_role("link", name="Corpora").click()
    frame = page.frame_locator("iframe[title=Corpora]")
    frame.locator(f"nav a[href='#{recipe}']").click()
    frame.get_by_role("heading", name=recipe, exact=True).wait_for()
    return frame


def chunk(frame, number):
    return frame.locator(f"#chunks .column[data-number='{number}']")


def choose_theme(page, name):
    page.get_by_role("button", name="User").click()
    page.get_by_role("menuitem", name="Appearance").click()
    page.get_by_role("menuitemradio", name=name).click()
