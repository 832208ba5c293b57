cat > app.py <<'END'
import os

from flask import Flask
from flask_admin import Admin
from flask_admin.contrib.sqla import ModelView
from flask_sqlalchemy import SQLAlchemy

app = Flask(__name__)
app.config.update(SECRET_KEY="made-up", SQLALCHEMY_DATABASE_URI=f"sqlite:///{os.getcwd()}/db")
db = SQLAlchemy(app)


class Shelf(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    name = db.Column(db.String(50), unique=True, nullable=False)

    def __str__(self):
        return self.name


class Book(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    title = db.Column(db.String(50), nullable=False)
    author = db.Column(db.String(50))
    price = db.Column(db.Integer)
    binding = db.Column(db.Enum("paper", "cloth"))
    lent = db.Column(db.Boolean)
    shelf_id = db.Column(db.ForeignKey("shelf.id"))
    shelf = db.relationship(Shelf)


admin = Admin(app)
with app.app_context():
    db.create_all()
    db.session.add_all([Shelf(name="Poetry"), Shelf(name="Travel")])
    db.session.commit()
    admin.add_views(ModelView(Shelf, db.session), ModelView(Book, db.session))
END
touch ready
flask run --port "$PORT"
