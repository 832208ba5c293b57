cat > app.py <<'END'
import os

from flask import Flask
from flask_appbuilder import AppBuilder, Model, ModelView
from flask_appbuilder.models.sqla.base import SQLA
from flask_appbuilder.models.sqla.interface import SQLAInterface
from sqlalchemy import Boolean, Column, ForeignKey, Integer, String, Table, Text
from sqlalchemy.orm import relationship


class Team(Model):
    __tablename__ = "team"
    id = Column(Integer, primary_key=True)
    name = Column(String(50), unique=True, nullable=False)

    def __repr__(self):
        return self.name


class Skill(Model):
    __tablename__ = "skill"
    id = Column(Integer, primary_key=True)
    name = Column(String(50))

    def __repr__(self):
        return self.name


known = Table(
    "known", Model.metadata, Column("who", ForeignKey("person.id")), Column("what", ForeignKey("skill.id"))
)


class Person(Model):
    __tablename__ = "person"
    id = Column(Integer, primary_key=True)
    surname = Column(String(50), nullable=False)
    mobile_phone = Column(String(20))
    age = Column(Integer)
    notes = Column(Text)
    remote = Column(Boolean)
    team_id = Column(ForeignKey("team.id"))
    team = relationship(Team)
    skills = relationship(Skill, secondary=known)


app = Flask(__name__)
app.config.update(SECRET_KEY="made-up", AUTH_ROLE_PUBLIC="Admin", SQLALCHEMY_DATABASE_URI=f"sqlite:///{os.getcwd()}/db")
with app.app_context():
    db = SQLA(app)
    builder = AppBuilder(app, db.session)
    Model.metadata.create_all(db.engine)
    for model in (Team, Person):
        view = type(model.__name__, (ModelView,), {"datamodel": SQLAInterface(model)})
        builder.add_view(view, model.__name__)
    db.session.add_all([Team(name="Sales"), Team(name="Support"), Skill(name="Go"), Skill(name="SQL")])
    db.session.commit()
END
touch ready
flask run --port "$PORT"
