django-admin startproject site_ .
python manage.py startapp shop
cat >> site_/settings.py <<'END'
INSTALLED_APPS += ["shop"]
MIDDLEWARE += ["shop.admin.signed_in"]
END
cat >> site_/urls.py <<'END'
from django.urls import include
urlpatterns += [path("accounts/", include("django.contrib.auth.urls"))]
END
cat > shop/models.py <<'END'
from django.db import models


class City(models.Model):
    name = models.CharField(max_length=50)

    def __str__(self):
        return self.name


class Customer(models.Model):
    name = models.CharField(max_length=20)
    telephone = models.CharField(max_length=20, blank=True)
    email = models.EmailField("E-mail address", blank=True)
    city = models.ForeignKey(City, models.CASCADE, null=True, blank=True)
    size = models.CharField(max_length=1, choices={"s": "Small", "l": "Large"}, default="s")
    newsletter = models.CharField(max_length=1, choices={"y": "Yes", "n": "No"}, default="n")
    invoices = models.CharField(max_length=1, choices={"y": "Yes", "n": "No"}, default="n")
    active = models.BooleanField(default=True)
END
cat > shop/admin.py <<'END'
from django.contrib import admin
from django.contrib.auth.models import User

from shop.models import City, Customer

admin.site.register(City, search_fields=["name"])
radios = dict.fromkeys(["size", "newsletter", "invoices"], admin.HORIZONTAL)
admin.site.register(Customer, autocomplete_fields=["city"], radio_fields=radios)


def signed_in(answer):
    def middleware(request):
        request.user = User.objects.get(username="admin")
        return answer(request)

    return middleware
END
echo 'MAILERS = {"default": {"BACKEND": "django.core.mail.backends.filebased.EmailBackend", "OPTIONS": {"file_path": "mail"}}}' >> site_/settings.py
python manage.py makemigrations shop
python manage.py migrate
python manage.py shell -c "
User.objects.create_superuser('admin', 'admin@example.org', 'made-up-1')
for name in ['Oslo', 'Porto', 'Porto Alegre']: City.objects.create(name=name)"
ln -s db.sqlite3 db
touch ready
python manage.py runserver --noreload "127.0.0.1:$PORT"
