from pathlib import Path

import pytest

from connector.model.errors import InputError
from connector.sources.sql.address import parse_address
from connector.support.secrets import SecretUrl

SPELLINGS = {
    "postgresql://localhost:5432/plant": [
        "postgres://reader:hidden@LocalHost/plant?sslmode=require",
        "jdbc:postgresql://127.0.0.1:5432/plant?user=reader&password=hidden",
        "postgresql+pg8000://reader:hidden@[::1]/plant",
        "postgresql:///plant?host=/run/postgresql",
    ],
    "postgresql://a:5432,b:6432/plant": ["postgresql://a,b:6432/plant", "jdbc:postgresql://B:6432,a/plant"],
    "mysql://db:3306/plant": ["mariadb://db/plant", "jdbc:mysql://db.:3306/plant?sslMode=REQUIRED"],
    "mssql://db:1433/plant": [
        "mssql://db/Plant",
        "jdbc:sqlserver://db;databaseName=plant;user=sa;password={hid;den}}};encrypt=true",
        "jdbc:sqlserver://;serverName=db;portNumber=1433;database=plant",
        "mssql+pyodbc://sa:hidden@db/plant?driver=ODBC+Driver+18+for+SQL+Server",
        "mssql+pyodbc:///?odbc_connect=SERVER%3Ddb%3BDATABASE%3Dplant%3BPWD%3Dhidden",
    ],
    "mssql://db\\east:1433/plant": [
        "mssql://db\\EAST/plant",
        "mssql://db/plant?instanceName=east",
        "jdbc:sqlserver://db;instanceName=EAST;databaseName=plant",
    ],
    "oracle://db:1521/plant": [
        "oracle://db/PLANT",
        "oracle+oracledb://scott:hidden@db?service_name=plant",
        "jdbc:oracle:thin:scott/hidden@//db:1521/plant",
        "jdbc:oracle:thin:@db:1521:plant",
        "jdbc:oracle:thin:@(DESCRIPTION=(ADDRESS=(HOST=db)(PORT=1521))(CONNECT_DATA=(SERVICE_NAME=plant)))",
    ],
    "sqlite:data/plant.db": ["sqlite:///data/plant.db", "jdbc:sqlite:./data/plant.db"],
}


def parse(url, folder="/etc/connector"):
    return parse_address({"url": SecretUrl(url, Path(folder)), "username": None, "password": None})


@pytest.mark.parametrize("place", SPELLINGS)
def test_a_place_is_the_same_in_every_spelling_and_has_no_login(place):
    assert {parse(url, folder).place for url in SPELLINGS[place] for folder in ("/a", "/b")} == {place}


def test_a_jdbc_url_may_hold_the_login():
    address = parse("jdbc:sqlserver://db;user=sa;password={hid;den}}}")
    assert (address.username, address.password, address.options) == ("sa", "hid;den}", {})


def test_urls_that_name_another_driver_go_through_sqlalchemy():
    assert not any(parse(url).native for url in ("mssql://db/x?driver=FreeTDS", "oracle+cx_oracle://db/x"))


@pytest.mark.parametrize(
    "url", ["db.example", "mysql://a,b/x", "postgresql://db:99999/x", "jdbc:db2://db/x", "jdbc:oracle:oci:@x"]
)
def test_other_forms_are_refused(url):
    with pytest.raises(InputError, match="url: "):
        parse(url)
